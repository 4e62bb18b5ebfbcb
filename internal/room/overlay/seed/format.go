package seed

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Most files in a cache are a package's or a build's, and are copied as they are. Some record how a package was asked
// for, and so can contain a credential. Such a record keeps only the headers that are known to be harmless. It is
// left out if an address in it has a login or a signature, or if it cannot be understood.

// maxRecordSize bounds what is read into memory. A larger record is left out.
const maxRecordSize = 256 << 20

var errLeftOut = errors.New("the file may hold a credential")

// format is one kind of record.
type format struct {
	// path matches the end of the record's canonical path, so that a seed in anyone's profile is covered.
	path *regexp.Regexp
	// amongArchives says that such a path may also be a package, which is copied as it is.
	amongArchives bool
	// clean returns the record without its credentials, or nil if it must be left out.
	clean func(record []byte) []byte
	// identity returns the part of a record that only a real change alters, if the tool rewrites it on each read.
	identity func(record []byte) []byte
}

var formats = sync.OnceValue(func() []*format {
	at := regexp.MustCompile
	return []*format{
		{path: at(`/index-v5/\w\w/\w\w/\w+$`), clean: cleanNpmIndex, identity: newestNpmEntry},
		{path: at(`/content-v2/\w+/\w\w/\w\w/\w+$`), amongArchives: true, clean: checkNpmMetadata},
		{path: at(`/(pnpm(/v\d+)?|berry)/metadata[^/]*/.*\.jsonl?$`), clean: checkNpmMetadata},
		{path: at(`/\.yarn-metadata\.json$`), clean: checkNpmMetadata},
		{path: at(`/http(-v2)?(/\w){5}/\w+$`), clean: cleanPip},
		{path: at(`/http-v2(/\w){5}/\w+\.body$`), amongArchives: true, clean: checkPage},
		{path: at(`/(simple|wheels|sdists|built-wheels|flat-index)-v\d+/.*\.(http|rkyv|msgpack)$`), clean: cleanUv},
	}
})

// formatOf returns nil for a file that is no record.
func formatOf(source string) *format {
	for _, f := range formats() {
		if f.path.MatchString(source) {
			return f
		}
	}
	return nil
}

// contents returns what a session may have of a file, or errLeftOut.
func (f *format) contents(file *os.File) (io.Reader, error) {
	if f == nil {
		return file, nil
	}
	if f.amongArchives {
		head := make([]byte, 1024)
		n, err := file.ReadAt(head, 0)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		} else if page(head[:n], 64) == nil {
			return file, nil
		}
	}
	record, err := readRecord(file)
	if err != nil {
		return nil, err
	} else if record = f.clean(record); record == nil {
		return nil, errLeftOut
	}
	return bytes.NewReader(record), nil
}

func readRecord(file *os.File) ([]byte, error) {
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxRecordSize {
		return nil, errLeftOut
	}
	return io.ReadAll(io.LimitReader(file, maxRecordSize))
}

// page returns the text of a body that is JSON or HTML, and nil for any other. It unpacks at most limit bytes of gzip.
func page(body []byte, limit int64) []byte {
	if unpacked, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
		body, _ = io.ReadAll(io.LimitReader(unpacked, limit)) // the body may be only the start of a file
	}
	if start := bytes.TrimSpace(body); len(start) == 0 || start[0] != '{' && start[0] != '<' {
		return nil
	}
	return body
}

// checkPage is for a registry's list of a package's files, whose links may be signed.
func checkPage(body []byte) []byte {
	if page(body, 64) != nil && holdsCredential(page(body, maxRecordSize)) {
		return nil
	}
	return body
}

var credentialsInAddresses = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`://[^\x00-\x20"/<>?#]+@`),
		regexp.MustCompile(`\?([^\x00-\x20"<>#]*(&|&amp;|\\u0026))?` +
			`[\w-]*(?i:token|sig|key|credential|secret|passw|auth|jwt)[\w-]*=`),
	}
})

// holdsCredential reports whether an address in a text has a login, or a parameter that is named like a secret.
func holdsCredential(text []byte) bool {
	text = bytes.ReplaceAll(text, []byte("://git@"), []byte("://")) // the account that ssh needs
	return slices.ContainsFunc(credentialsInAddresses(), func(r *regexp.Regexp) bool { return r.Match(text) })
}

// harmlessHeaders, of requests and of responses, are what a cache needs to choose a response and tell its age.
var harmlessHeaders = []string{
	"accept", "accept-charset", "accept-encoding", "accept-language", "host",
	"age", "cache-control", "date", "etag", "expires", "last-modified", "pragma", "vary", "location",
	"content-encoding", "content-language", "content-length", "content-type", "transfer-encoding",
}

func isHarmless(header string) bool {
	return slices.Contains(harmlessHeaders, strings.ToLower(strings.TrimSpace(header)))
}

// isSignedRedirect takes any query for a signature, since the server chose the address.
func isSignedRedirect(header, value string) bool {
	return strings.EqualFold(header, "location") && (strings.Contains(value, "?") || holdsCredential([]byte(value)))
}
