package seed

import (
	"bytes"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// npmEntry is the part of a line in npm's index that is handed over.
type npmEntry struct {
	Key       string      `json:"key"`
	Integrity *string     `json:"integrity"`
	Time      json.Number `json:"time"`
	Size      json.Number `json:"size,omitempty"`
	Metadata  *struct {
		Time     json.Number       `json:"time,omitempty"`
		URL      string            `json:"url"`
		Status   int               `json:"status,omitempty"`
		Request  map[string]string `json:"reqHeaders"`
		Response map[string]string `json:"resHeaders"`
		Options  map[string]bool   `json:"options,omitempty"`
	} `json:"metadata,omitempty"`
}

// cleanNpmIndex takes a file with a line for each response to one address: a checksum, a tab and JSON. The
// address's query stays, since the file is named by a hash of it, and so whoever asks for the file knows it.
func cleanNpmIndex(record []byte) (cleaned []byte) {
	for line := range bytes.Lines(record) {
		var entry npmEntry
		if _, text, _ := bytes.Cut(line, []byte("\t")); json.Unmarshal(text, &entry) != nil || !entry.clean() {
			continue
		}
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false) // as npm writes it, for newestNpmEntry
		if encoder.Encode(entry) == nil {
			line = bytes.TrimSpace(text.Bytes())
			cleaned = fmt.Appendf(cleaned, "\n%x\t%s", sha1.Sum(line), line)
		}
	}
	return cleaned
}

// clean reports whether the entry can be handed over.
func (e *npmEntry) clean() bool {
	m := e.Metadata
	if m == nil {
		return true
	}
	address, err := url.Parse(m.URL)
	if err != nil || !isAboutPackage(address.Path) || isSignedRedirect("location", m.Response["location"]) {
		return false
	} else if address.User != nil {
		address.User = nil
		m.URL = address.String()
	}
	for _, headers := range []map[string]string{m.Request, m.Response} {
		maps.DeleteFunc(headers, func(name, _ string) bool { return !isHarmless(name) })
	}
	// The response then serves a request with any token, or with none.
	if vary, varies := m.Response["vary"]; varies && vary != "*" {
		kept := slices.DeleteFunc(strings.Split(vary, ","), func(name string) bool { return !isHarmless(name) })
		m.Response["vary"] = strings.Join(kept, ",")
	}
	return true
}

// isAboutPackage leaves out a registry's other replies, such as the user's profile and list of tokens. Those lie
// beneath "/-/", where a package has only its archives. GitLab puts its whole registry beneath "/-/packages/".
func isAboutPackage(path string) bool {
	at := strings.LastIndex(path, "/-/")
	return at < 0 || strings.HasSuffix(path, ".tgz") || strings.HasPrefix(path[at:], "/-/packages/")
}

// newestNpmEntry survives npm's rewriting of the file, which drops only older lines.
func newestNpmEntry(record []byte) []byte { return record[bytes.LastIndexByte(record, '\n')+1:] }

// checkNpmMetadata checks only the addresses of downloads, since a package's README often has a made-up login.
func checkNpmMetadata(record []byte) []byte {
	for _, key := range []string{`"tarball":`, `"resolved":`, `"_resolved":`, `"reference":`} {
		for _, rest := range bytes.Split(record, []byte(key))[1:] {
			if fields := bytes.SplitN(rest, []byte(`"`), 3); len(fields) == 3 && holdsCredential(fields[1]) {
				return nil
			}
		}
	}
	return record
}
