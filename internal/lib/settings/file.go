package settings

import (
	"os"
	"slices"
	"strings"
)

type Entry struct{ Section, Name, Value string }

// File is the settings of one file, in order.
type File []Entry

func lines(text string) []string { return strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") }

// ParseGo reads the file that "go env -w" writes.
func ParseGo(text string) (f File) {
	for _, line := range lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.HasPrefix(name, "#") {
			f = append(f, Entry{Name: name, Value: value})
		}
	}
	return f
}

var (
	npmValue    = Pattern(`^(?:"(?:\\.|[^"])*"|'[^']*'|(?:\\.|[^;#])*)`) // up to a comment
	npmVariable = Pattern(`\$\{([^${}?]+)\??\}`)
)

// ParseNpm reads an npmrc. It fills in the variables, which a session does not get; a secret one is left empty.
func ParseNpm(text string) (f File) {
	section := ""
	for _, line := range lines(text) {
		line = npmVariable().ReplaceAllStringFunc(strings.TrimSpace(line), func(reference string) string {
			name := npmVariable().FindStringSubmatch(reference)[1]
			if value := os.Getenv(name); !IsSecret(name, value) && !strings.Contains(value, "\n") {
				return value
			}
			return ""
		})
		name, value, hasValue := strings.Cut(line, "=")
		switch {
		case line == "" || line[0] == ';' || line[0] == '#':
		case line[0] == '[':
			section = strings.Trim(line, "[]")
		case hasValue:
			value = npmValue().FindString(strings.TrimSpace(value))
			f = append(f, Entry{section, strings.TrimSpace(name), strings.TrimSpace(value)})
		case strings.Trim(line, "abcdefghijklmnopqrstuvwxyz-") == "": // anything else may be a stray part of a token
			f = append(f, Entry{section, line, "true"})
		}
	}
	return f
}

// ParsePip reads a pip.conf, in which a line that is indented further continues a value.
func ParsePip(text string) (f File) {
	section, lastIndent := "", -1
	for _, raw := range lines(text) {
		line := strings.TrimSpace(raw)
		indent, separator := strings.Index(raw, line), strings.IndexAny(line, "=:")
		switch {
		case line == "" || line[0] == ';' || line[0] == '#':
		case lastIndent >= 0 && indent > lastIndent:
			f[len(f)-1].Value += "\n\t" + line
		case line[0] == '[':
			section, _, _ = strings.Cut(line[1:], "]")
			lastIndent = -1
		case separator > 0:
			name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(line[:separator])), "_", "-")
			f = append(f, Entry{section, strings.TrimPrefix(name, "--"), strings.TrimSpace(line[separator+1:])})
			lastIndent = indent
		}
	}
	return f
}

// Value returns the last value of a setting outside any section.
func (f File) Value(name string) (value string) {
	for _, e := range f {
		if e.Section == "" && e.Name == name {
			value = e.Value
		}
	}
	return value
}

// Without returns the settings that another file does not override.
func (f File) Without(other File) File {
	overridden := map[Entry]bool{}
	key := func(e Entry) Entry { return Entry{Section: e.Section, Name: strings.TrimSuffix(e.Name, "[]")} }
	for _, e := range other {
		overridden[key(e)] = true
	}
	return slices.DeleteFunc(slices.Clone(f), func(e Entry) bool { return overridden[key(e)] })
}

// Merge makes one file of several, of which the last ranks highest.
func Merge(files ...File) (merged File) {
	for _, f := range files {
		merged = append(merged.Without(f), f...)
	}
	return merged
}

// Carried writes out the settings that a session gets, with each section once.
func (f File) Carried() string {
	f = slices.Clone(f)
	slices.SortStableFunc(f, func(a, b Entry) int { return strings.Compare(a.Section, b.Section) })
	var text strings.Builder
	section := ""
	for _, e := range f {
		value, ok := Carry(e.Name, e.Value)
		if !ok {
			continue
		}
		if e.Section != section {
			section = e.Section
			text.WriteString("[" + section + "]\n")
		}
		text.WriteString(e.Name + "=" + value + "\n")
	}
	return text.String()
}
