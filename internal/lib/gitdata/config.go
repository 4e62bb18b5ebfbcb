// Package gitdata reads git's own files, without running git: a repository's
// configuration can make git run a program. It trusts nothing that it reads.
package gitdata

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Setting is one entry of a configuration. Section and Name are in lower case.
type Setting struct {
	Section, Subsection, Name string
	Value                     string
}

// Key spells the setting's name as git config does.
func (s Setting) Key() string {
	if s.Subsection == "" {
		return s.Section + "." + s.Name
	}
	return s.Section + "." + s.Subsection + "." + s.Name
}

// Is reports whether the setting has one of some keys, in which * stands for any subsection.
func (s Setting) Is(keys ...string) bool {
	return slices.Contains(keys, s.Key()) || s.Subsection != "" && slices.Contains(keys, s.Section+".*."+s.Name)
}

// configReader follows git's parser step by step. A general INI library differs
// on odd input, and any difference would let a setting pass unseen.
type configReader struct {
	rest string
	// afterEnd is the number of bytes that follow the last statement.
	afterEnd int
}

const (
	blanks    = " \t\r"
	nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
)

// Statement is a setting or a section header, with its place in the text. A header has no Name.
type Statement struct {
	Setting
	// Start and End leave out the blanks and the comment around the statement.
	Start, End int
}

// ParseConfig returns the settings of a configuration, in order.
func ParseConfig(text string) (settings []Setting, err error) {
	statements, err := ParseStatements(text)
	for _, s := range statements {
		if s.Name != "" {
			settings = append(settings, s.Setting)
		}
	}
	return settings, err
}

// ParseStatements returns the headers and the settings of a configuration, in order.
func ParseStatements(text string) (statements []Statement, err error) {
	if strings.Contains(text, "\x00") {
		return nil, errors.New("it has a NUL byte")
	}
	r := configReader{rest: strings.TrimPrefix(text, "\ufeff")}
	var current Setting
	for r.take(blanks + "\n"); r.rest != ""; r.take(blanks + "\n") {
		var isValid bool
		start := len(text) - len(r.rest)
		switch r.rest[0] {
		case '#', ';':
			r.skipLine()
			continue
		case '[':
			current = Setting{}
			current.Section, current.Subsection, isValid = r.header()
			r.markEnd()
		default:
			current.Name, current.Value, isValid = r.entry()
		}
		if !isValid {
			return nil, fmt.Errorf("line %d is not valid", 1+strings.Count(text[:start], "\n"))
		}
		statements = append(statements, Statement{current, start, len(text) - r.afterEnd})
	}
	return statements, nil
}

// next returns a newline for CRLF and at the end, as git does.
func (r *configReader) next() byte {
	if r.rest == "" {
		return '\n'
	}
	if strings.HasPrefix(r.rest, "\r\n") {
		r.rest = r.rest[1:]
	}
	c := r.rest[0]
	r.rest = r.rest[1:]
	return c
}

func (r *configReader) markEnd() { r.afterEnd = len(r.rest) }

func (r *configReader) take(set string) string {
	before := r.rest
	r.rest = strings.TrimLeft(r.rest, set)
	return before[:len(before)-len(r.rest)]
}

func (r *configReader) skipLine() { _, r.rest, _ = strings.Cut(r.rest, "\n") }

func (r *configReader) header() (section, subsection string, isValid bool) {
	r.next()
	whole := []byte(strings.ToLower(r.take(nameBytes + ".")))
	if r.take(blanks) != "" {
		if r.next() != '"' {
			return "", "", false
		}
		whole = append(whole, '.')
		for c := r.next(); c != '"'; c = r.next() {
			if c == '\\' {
				c = r.next()
			}
			if c == '\n' {
				return "", "", false
			}
			whole = append(whole, c)
		}
	}
	section, subsection, _ = strings.Cut(string(whole), ".")
	return section, subsection, r.next() == ']' && len(whole) > 0
}

func (r *configReader) entry() (name, value string, isValid bool) {
	name = strings.ToLower(r.take(nameBytes))
	if name == "" || name[0] < 'a' {
		return "", "", false
	}
	r.markEnd()
	r.take(" \t")
	switch r.next() {
	case '\n':
		return name, "true", true
	case '=':
		value, isValid = r.value()
	}
	return name, value, isValid
}

var escapes = map[byte]string{'\n': "", 't': "\t", 'b': "\b", 'n': "\n", '\\': `\`, '"': `"`}

func (r *configReader) value() (string, bool) {
	var value, gap []byte
	r.markEnd()
	for isQuoted := false; ; {
		c := r.next()
		switch {
		case c == '\n':
			return string(value), !isQuoted
		case !isQuoted && (c == '#' || c == ';'):
			r.skipLine()
			return string(value), true
		case !isQuoted && strings.IndexByte(blanks, c) >= 0:
			if len(value) > 0 {
				gap = append(gap, c)
			}
			continue
		}
		value, gap = append(value, gap...), nil
		switch c {
		case '"':
			isQuoted = !isQuoted
		case '\\':
			meaning, isKnown := escapes[r.next()]
			if !isKnown {
				return "", false
			}
			value = append(value, meaning...)
		default:
			value = append(value, c)
		}
		r.markEnd()
	}
}
