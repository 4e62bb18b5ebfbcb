// Package seatbelt compiles a policy to a profile for macOS's sandbox-exec. It
// builds on every platform, so that it can be tested on any.
//
// The text of a profile is made of this package's constants, of numbers, of plain names, and of the wildcard parts of
// guards, as regexOf spells them. Every path is a parameter, which Seatbelt never reads as code or as a pattern.
package seatbelt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Profile is what sandbox-exec is given.
type Profile struct {
	Text string
	// Paths are the values of the parameters P0, P1 and so on.
	Paths []string
}

// Permissive returns a profile that denies nothing.
func Permissive() *Profile { return &Profile{Text: "(version 1)\n(allow default)\n"} }

// Args returns the arguments with which sandbox-exec runs a command.
func (p *Profile) Args(command ...string) []string {
	args := []string{"-p", p.Text}
	for i, path := range p.Paths {
		args = append(args, fmt.Sprintf("-DP%d=%s", i, path))
	}
	return append(append(args, "--"), command...)
}

const (
	// maxPath is PATH_MAX on macOS, less the NUL.
	maxPath = 1023
	// filtersPerRule keeps a rule's paths under the 64 KiB of one compiled object.
	filtersPerRule = 32
)

// CheckPath says why a path cannot be a parameter, if it cannot.
func CheckPath(path string) error {
	var fault string
	switch {
	case !strings.HasPrefix(path, "/"):
		fault = "is not absolute"
	case len(path) > maxPath:
		fault = fmt.Sprintf("is longer than %d bytes", maxPath)
	case !utf8.ValidString(path):
		fault = "is not UTF-8"
	case strings.ContainsFunc(path, unicode.IsControl):
		fault = "has a control character"
	default:
		return nil
	}
	return fmt.Errorf("cannot name %q in a Seatbelt profile: it %s", path, fault)
}

// code is profile text. No string from outside this package is converted to it, except by regexOf and name.
type code string

// writer builds a profile, and keeps the first error.
type writer struct {
	text    strings.Builder
	paths   []string
	numbers map[string]int
	logged  code // ends each rule that denies
	err     error
}

func (w *writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *writer) write(text code) { w.text.WriteString(string(text)) }

// rule writes nothing if there is no filter, since that rule would match everything.
func (w *writer) rule(head code, filters ...code) {
	for chunk := range slices.Chunk(filters, filtersPerRule) {
		w.write("(" + head)
		for _, filter := range chunk {
			w.write("\n  " + filter)
		}
		if strings.HasPrefix(string(head), "deny") {
			w.write(w.logged)
		}
		w.write(")\n")
	}
}

// name quotes a text that is sure to stay text.
func (w *writer) name(text string) code {
	if !regexp.MustCompile(`^[\w.-]+$`).MatchString(text) {
		const rule = "it may have only letters, digits, dots, dashes and underscores"
		w.fail(fmt.Errorf("cannot name %q in a Seatbelt profile: %s", text, rule))
	}
	return code(`"` + text + `"`)
}

func (w *writer) pathFilter(kind code, path string) code {
	number, known := w.numbers[path]
	if !known {
		w.fail(CheckPath(path))
		number = len(w.paths)
		w.numbers[path], w.paths = number, append(w.paths, path)
	}
	return code(fmt.Sprintf(`(%s (param "P%d"))`, kind, number))
}

func (w *writer) literals(paths ...string) (filters []code) {
	for _, path := range paths {
		filters = append(filters, w.pathFilter("literal", path))
	}
	return filters
}
