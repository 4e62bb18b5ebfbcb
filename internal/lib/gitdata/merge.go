package gitdata

import (
	"errors"
	"slices"
	"strings"
)

// ChangedKeys returns the keys whose lists of values differ, in order of first appearance in after and then in before.
func ChangedKeys(before, after []Setting) (keys []string) {
	old, present := byKey(before), byKey(after)
	for _, s := range slices.Concat(after, before) {
		if key := s.Key(); !slices.Equal(old[key], present[key]) {
			keys = append(keys, key)
			old[key] = present[key]
		}
	}
	return keys
}

func byKey(settings []Setting) map[string][]Setting {
	all := map[string][]Setting{}
	for _, s := range settings {
		all[s.Key()] = append(all[s.Key()], s)
	}
	return all
}

// CopyKeys returns into with the values that some keys have in from. Its layout, comments and other settings stay.
func CopyKeys(into, from string, keys []string) (string, error) {
	before, intoErr := ParseConfig(into)
	source, fromErr := ParseConfig(from)
	if err := errors.Join(intoErr, fromErr); err != nil {
		return "", err
	}
	wanted := byKey(source)
	// Removals come last, so that a section which loses one key and gains another keeps its place.
	for _, key := range keys {
		for i, s := range wanted[key] {
			into = withValue(into, i, s)
		}
	}
	for _, key := range keys {
		into = withoutValues(into, key, len(wanted[key]))
	}
	isCopied := func(s Setting) bool { return slices.Contains(keys, s.Key()) }
	isKept := func(s Setting) bool { return !isCopied(s) }
	intended := append(slices.DeleteFunc(before, isCopied), slices.DeleteFunc(source, isKept)...)
	if after, err := ParseConfig(into); err != nil || ChangedKeys(intended, after) != nil {
		return "", errors.New("the settings cannot be written so that git reads them as intended")
	}
	return into, nil
}

// locate returns the statements of a text, and which of them set a key. CopyKeys reports a text that is not valid.
func locate(text, key string) (all []Statement, found []int) {
	all, _ = ParseStatements(text)
	for i, s := range all {
		if s.Name != "" && s.Key() == key {
			found = append(found, i)
		}
	}
	return all, found
}

var (
	valueEscapes      = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)
	subsectionEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// withValue replaces the nth value of a key, or adds it after the others.
func withValue(text string, n int, s Setting) string {
	value := valueEscapes.Replace(s.Value)
	if strings.Trim(value, " ") != value || strings.ContainsAny(value, "#;\r") {
		value = `"` + value + `"`
	}
	all, found := locate(text, s.Key())
	if n < len(found) {
		if old := all[found[n]]; old.Value != s.Value {
			return text[:old.Start+len(old.Name)] + " = " + value + text[old.End:]
		}
		return text
	}
	line := "\t" + s.Name + " = " + value + "\n"
	for i, last := range slices.Backward(all) {
		if last.Section == s.Section && last.Subsection == s.Subsection {
			at := endOfLine(text, last.End)
			if i+1 < len(all) {
				at = min(at, all[i+1].Start) // another header may follow on the same line
			}
			return withLines(text, at, line)
		}
	}
	header := s.Section
	if s.Subsection != "" {
		header += ` "` + subsectionEscapes.Replace(s.Subsection) + `"`
	}
	return withLines(text, len(text), "["+header+"]\n"+line)
}

func endOfLine(text string, at int) int {
	_, rest, _ := strings.Cut(text[at:], "\n")
	return len(text) - len(rest)
}

func withLines(text string, at int, lines string) string {
	before := strings.TrimPrefix(text[:at], "\ufeff")
	if before != "" && !strings.HasSuffix(before, "\n") {
		lines = "\n" + lines
	}
	if strings.HasSuffix(strings.TrimSuffix(strings.TrimSuffix(before, "\n"), "\r"), `\`) {
		lines = "\n" + lines // an empty line ends a value that would continue
	}
	if strings.Contains(text, "\r\n") {
		lines = strings.ReplaceAll(lines, "\n", "\r\n")
	}
	return text[:at] + lines + text[at:]
}

// withoutValues removes all but the first values of a key, and any header that is then left with nothing.
func withoutValues(text, key string, kept int) string {
	for all, found := locate(text, key); len(found) > kept; all, found = locate(text, key) {
		i := found[len(found)-1]
		start, end, next := all[i].Start, all[i].End, len(text)
		if i+1 < len(all) {
			next = all[i+1].Start
		}
		isAlone := i > 0 && all[i-1].Name == "" && (i+1 == len(all) || all[i+1].Name == "")
		if isAlone && strings.TrimSpace(text[all[i-1].End:start]+text[end:next]) == "" {
			start = all[i-1].Start
		}
		before, lineEnd := strings.TrimRight(text[:start], blanks), endOfLine(text, end)
		startsLine := before == "" || before == "\ufeff" || strings.HasSuffix(before, "\n")
		if startsLine && strings.TrimSpace(text[end:lineEnd]) == "" {
			start, end = len(before), lineEnd
		}
		text = text[:start] + text[end:]
	}
	return text
}
