package settings

import (
	"encoding/xml"
	"errors"
	"io"
	"strings"
)

// ParseProperties reads Java's properties, in which a backslash continues a line.
func ParseProperties(text string) (f File) {
	text = continuations().ReplaceAllString(text, "")
	for _, line := range lines(text) {
		if parts := property().FindStringSubmatch(strings.TrimSpace(line)); parts != nil {
			f = append(f, Entry{Name: parts[1], Value: parts[2]})
		}
	}
	return f
}

var (
	continuations = Pattern(`\\\r?\n[ \t]*`)
	property      = Pattern(`^([^#!\s=:][^\s=:]*)\s*[=:\s]\s*(.*)$`)
	// assignment matches a value that is written out, and not one that a command or a variable supplies.
	assignment = Pattern(`([A-Za-z_]\w*)=["']?([^\s"'$` + "`" + `~/(;][^\s"']*)`)
)

// CarryXML returns a document without its comments and secrets, and the line of the first secret, or zero.
func CarryXML(text string) (carried string, firstSecret int, err error) {
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var kept strings.Builder
	for {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return kept.String(), firstSecret, nil
		} else if err != nil {
			return "", 1, err
		}
		raw := text[start:decoder.InputOffset()]
		safe := WithoutLogins(raw)
		switch token := token.(type) {
		case xml.Comment:
			continue
		case xml.StartElement:
			if IsSecret(token.Name.Local, "") {
				safe, err = "", decoder.Skip()
			}
		}
		if err != nil {
			return "", 1, err
		}
		kept.WriteString(safe)
		if safe != raw && firstSecret == 0 {
			firstSecret = 1 + strings.Count(text[:start], "\n")
		}
	}
}

// FirstSecretAssignment is FirstSecret for a shell's start-up file, where words such as "key" are common.
func FirstSecretAssignment(text string) int {
	for i, line := range lines(text) {
		for _, parts := range assignment().FindAllStringSubmatch(line, -1) {
			if IsSecret(parts[1], parts[2]) {
				return i + 1
			}
		}
		if strings.Contains(line, "://") && WithoutLogins(line) != line {
			return i + 1
		}
	}
	return 0
}

// WithoutSecrets returns a list of options without those, such as -Dproxy.password=x, that set a secret.
func WithoutSecrets(options string) string {
	return WithoutLogins(option().ReplaceAllStringFunc(options, func(match string) string {
		if name, value, _ := strings.Cut(match, "="); IsSecret(name, value) {
			return ""
		}
		return match
	}))
}

var option = Pattern(`[^\s=]+=(?:"[^"]*"|'[^']*'|\S)*`)
