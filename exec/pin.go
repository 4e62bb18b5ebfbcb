package exec

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Search is where a launcher looks for programs.
type Search struct {
	Path string // as in $PATH
	Dir  string // what relative names start from
	Find resolve.Finder
}

// Pin ties a program's name to its file.
type Pin struct {
	Entry string
	Found string // the absolute path at which the name was found
	// File is Found with its symlinks resolved. It is empty for a path that did
	// not exist at launch, which then names whatever is put there.
	File string
	// Links are the symlinks in the path of a script. Its interpreter opens it by
	// name, so whoever can change such a link chooses what runs.
	Links []string
}

// Pin finds a name as a shell would. A name with a slash is not searched for, and need not exist yet. Relative
// directories of PATH are passed over: they would let the project supply the program.
func (s Search) Pin(name string) (Pin, bool) {
	if strings.Contains(name, "/") {
		pin := Pin{Entry: name, Found: name}
		if !filepath.IsAbs(name) {
			pin.Found = s.Dir + "/" + name // not cleaned: ".." follows symlinks
		}
		pin.File, _ = s.locate(pin.Found)
		return pin, true
	}
	for _, dir := range filepath.SplitList(s.Path) {
		if !filepath.IsAbs(dir) {
			continue
		}
		found := filepath.Join(dir, name)
		if file, st := s.locate(found); st.Is(unix.S_IFREG) && st.Mode&0o111 != 0 {
			return Pin{Entry: name, Found: found, File: file}, true
		}
	}
	return Pin{}, false
}

func (s Search) locate(name string) (string, resolve.Stat) {
	if o := s.Find.Describe(name); o != nil && o.Exists() {
		return o.Path, *o.Stat()
	}
	return "", resolve.Stat{}
}

// Pins are the files that a session's entries name.
type Pins struct {
	search  Search
	entries map[string]Pin
	// interpreters are what "#!/usr/bin/env NAME" lines of pinned scripts mean.
	interpreters map[string]Pin
}

// PinEntries pins each entry of a grant. An entry that a parent session has
// pinned keeps the parent's file, whatever the child's PATH says.
func PinEntries(g grant.Grant, search Search, parent *Pins) (*Pins, error) {
	pins := &Pins{search: search, entries: map[string]Pin{}, interpreters: map[string]Pin{}}
	for _, facet := range g.Facets() {
		if facet.Kind() != grant.Exec || facet.Mode() == grant.Full {
			continue
		}
		name := facet.Argv()[0]
		pin, found := cmp.Or(parent, new(Pins)).entries[name]
		if !found {
			pin, found = search.Pin(name)
		}
		switch {
		case !found:
			return nil, fmt.Errorf("cannot grant %q: %q is not on PATH; install it, or give its path", facet, name)
		case isLoader(pin.File):
			return nil, fmt.Errorf("cannot grant %q: the dynamic loader starts any program; "+
				"grant exec:full if that is meant", facet)
		}
		pins.add(pin)
	}
	return pins, nil
}

// With returns these pins and more. An entry that both have keeps its file.
func (p *Pins) With(more *Pins) *Pins {
	all := &Pins{search: p.search, entries: maps.Clone(more.entries), interpreters: maps.Clone(more.interpreters)}
	maps.Copy(all.entries, p.entries)
	maps.Copy(all.interpreters, p.interpreters)
	return all
}

// add keeps a pin, with what a script needs besides.
func (p *Pins) add(pin Pin) {
	p.entries[pin.Entry] = pin
	file, err := p.search.Find(pin.Found)
	if err != nil {
		return
	}
	defer file.Close()
	image := Predict(file, []string{pin.Entry}, p.search.Find)
	defer image.Close()
	if image.Script {
		pin.Links = file.Symlinks
		p.entries[pin.Entry] = pin
	}
	if hop := image.Hop; hop != nil {
		if pin, found := p.search.Pin(hop[0]); found {
			p.interpreters[hop[0]] = pin
		}
	}
}

// Replaceable reports whether a command under p can change what the entry runs.
func (pin Pin) Replaceable(p *policy.Policy) bool {
	return p.CanWrite(cmp.Or(pin.File, filepath.Clean(pin.Found))) || canChangeAny(p, pin.Links)
}

// canChangeAny reports whether any of the paths lies in a directory that p lets be written.
func canChangeAny(p *policy.Policy, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return p.CanWrite(resolve.Dir(path)) })
}

// All returns the pinned entries, by name.
func (p *Pins) All() map[string]Pin { return p.entries }

// isLoader recognises the dynamic loaders of glibc, musl and macOS.
func isLoader(canonical string) bool {
	name := filepath.Base(canonical)
	return name == "ld.so" || name == "dyld" ||
		strings.HasPrefix(name, "ld-") && strings.Contains(name, ".so") ||
		name == "libc.so" && strings.Contains(canonical, "musl")
}
