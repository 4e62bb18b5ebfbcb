package profile

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/wiring"
)

const (
	extension   = ".toml"
	maxFileSize = 1 << 20
	// These bound one run. A profile that is included twice counts once as a profile, and twice as a read.
	maxProfiles = 256
	maxReads    = 4096
	maxReadSize = 8 << 20

	// Bundle is the profile that -P starts from.
	Bundle = "project"
)

//go:embed builtin/*.toml
var builtin embed.FS

// Source is a profile's text, and where it was found.
type Source struct {
	Name string `json:"name"`
	// File is empty for a built-in profile.
	File        string `json:"file,omitempty"`
	Description string `json:"description"`
	Text        string `json:"text,omitempty"`

	document  *document
	canonical string // its file, once that is known
	dir       string // where its relative paths start, if not where contain was run
}

type Reference struct {
	// Name is a profile's name or a file's path, as Find takes them.
	Name string
	// IsBuiltin passes over a profile of the user's by that name.
	IsBuiltin bool
	// Dir, if set, is where the profile's relative paths start.
	Dir string
}

// References takes a flag's values, each a list with commas. A value that names an existing profile is not split.
func References(values []string, dir string) (references []Reference) {
	for _, value := range values {
		names := []string{value}
		if file, _ := Absolute(value, dir); strings.Contains(value, ",") && !exists(file) && !exists(userFile(value)) {
			names = strings.Split(value, ",")
		}
		for _, name := range names {
			references = append(references, Reference{Name: name})
		}
	}
	return references
}

func (r Reference) find(dir string) (source *Source, err error) {
	if r.IsBuiltin {
		return findBuiltin(r.Name)
	}
	if source, err = Find(r.Name, dir); err == nil {
		source.dir = r.Dir
	}
	return source, err
}

// Names lists the built-in profiles and the user's, in order.
func Names() []string {
	names := []string{policy.OriginSystem}
	ours, _ := builtin.ReadDir("builtin")
	theirs, _ := os.ReadDir(project.Beneath(project.Config(), "profiles")) // most users have none
	for _, entry := range slices.Concat(ours, theirs) {
		name, isProfile := strings.CutSuffix(entry.Name(), extension)
		if isProfile && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Find reads the profile that a name or a file's path refers to. A path has a
// slash or ends in .toml, and is taken from dir; a name is never looked for there.
func Find(reference, dir string) (*Source, error) {
	if strings.Contains(reference, "/") || strings.HasSuffix(reference, extension) {
		file, err := Absolute(reference, dir)
		if err != nil {
			return nil, fmt.Errorf("cannot read the profile %q: %w", reference, err)
		}
		return readSource(reference, file)
	}
	if file := userFile(reference); file != "" && reference != policy.OriginSystem {
		// A dangling symlink must not fall back to another profile.
		if _, err := os.Lstat(file); err == nil {
			return readSource(reference, file)
		}
	}
	return findBuiltin(reference)
}

// userFile returns the file of the user's own profile of a name, or "" without a home directory.
func userFile(name string) string {
	return project.Beneath(project.Config(), "profiles", name+extension)
}

func findBuiltin(name string) (*Source, error) {
	if name == policy.OriginSystem {
		return newSource(name, "", systemText())
	}
	if data, err := builtin.ReadFile("builtin/" + name + extension); err == nil {
		return newSource(name, "", data)
	}
	if near := report.Closest(strings.ToLower(name), Names()); near != "" {
		//nolint:staticcheck // the message is a question
		return nil, fmt.Errorf("there is no profile %q; did you mean %s?", name, near)
	}
	return nil, fmt.Errorf("there is no profile %q; contain profiles lists them, and a file is named as ./FILE", name)
}

func systemText() []byte {
	const description = "What ordinary programs need; added unless --bare is given"
	text := fmt.Appendf(nil, "version = %d\ndescription = %q\noptional = [\n", FormatVersion, description)
	for _, spec := range System().Specs() {
		text = fmt.Appendf(text, "  %q,\n", strings.ReplaceAll(spec, "$", "$$"))
	}
	text = append(text, "]\nprobes = [\n"...)
	for _, probe := range systemProbes {
		text = fmt.Appendf(text, "  %q,\n", probe)
	}
	return append(text, "]\n"...)
}

func readSource(name, file string) (*Source, error) {
	data, err := readSmall(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the profile %s: %w", file, err)
	}
	return newSource(name, file, data)
}

func newSource(name, file string, data []byte) (*Source, error) {
	s := &Source{Name: name, File: file, Text: string(data)}
	label := cmp.Or(file, "built-in profile "+name)
	var err error
	if s.document, err = parse(label, data); err != nil {
		return nil, err
	}
	s.Description = s.document.description
	return s, nil
}

// readSmall reads a regular file, and never waits on a FIFO.
func readSmall(name string) ([]byte, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathError.Err
	}
	return readAndClose(file)
}

// readText is readSmall for a file that counts as empty if it cannot be read.
func readText(name string) string {
	data, _ := readSmall(name)
	return string(data)
}

func readAndClose(file *os.File) ([]byte, error) {
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	return data, err
}

// gatherer lists profiles once each, every one after those that it includes.
type gatherer struct {
	sources []*Source
	done    map[string]bool

	reads, readSize, entries int
}

func gather(references []Reference, dir string) ([]*Source, error) {
	g := gatherer{done: map[string]bool{}}
	for _, reference := range references {
		source, err := reference.find(dir)
		if err == nil {
			err = g.add(source, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return g.sources, nil
}

// identity is the same for every spelling of one file.
func (s *Source) identity() string {
	if s.File == "" {
		return s.Name
	}
	if s.canonical == "" {
		s.canonical = resolve.Canonical(s.File)
	}
	return s.canonical
}

func (g *gatherer) add(s *Source, includers []*Source) error {
	if g.done[s.identity()] {
		return nil
	}
	g.done[s.identity()] = true
	if g.entries += s.document.entries; g.entries > maxEntries {
		return &Error{File: cmp.Or(s.File, s.Name), Line: 1, Err: errTooManyEntries}
	}
	includers = append(includers, s)
	for _, entry := range s.document.include {
		next, err := s.findIncluded(entry.text)
		if _, hasLine := errors.AsType[*Error](err); hasLine {
			return err
		} else if err != nil {
			return entry.fault(err)
		}
		g.reads, g.readSize = g.reads+1, g.readSize+len(next.Text)
		if g.reads > maxReads || g.readSize > maxReadSize {
			return entry.faultf("a run may follow %d includes, of 8 MiB in all", maxReads)
		}
		next.dir = s.dir
		identity := next.identity()
		if start := slices.IndexFunc(includers, func(s *Source) bool { return s.identity() == identity }); start >= 0 {
			var cycle strings.Builder
			for _, member := range includers[start:] {
				cycle.WriteString(member.Name + " -> ")
			}
			return entry.faultf("the includes form a cycle: %s%s", &cycle, next.Name)
		}
		if !g.done[identity] && len(g.done) >= maxProfiles {
			return entry.faultf("a run may load %d profiles", maxProfiles)
		}
		if err := g.add(next, includers); err != nil {
			return err
		}
	}
	g.sources = append(g.sources, s)
	return nil
}

func (s *Source) findIncluded(reference string) (*Source, error) {
	if s.File == "" {
		return findBuiltin(reference)
	}
	// A user's profile that replaces a built-in one may extend it.
	if s.File == userFile(reference) {
		if original, err := findBuiltin(reference); err == nil {
			return original, nil
		}
	}
	return Find(reference, filepath.Dir(s.File))
}

// Each facet, guard and setting is labelled with its origin. So that a record never misleads, no other profile may
// carry the label of a built-in profile or of something that contain adds.

// IsTaken reports whether a name is the label of a built-in profile, or of something that contain adds by itself.
func IsTaken(name string) bool {
	return isBuiltin(name) || slices.Contains(wiring.Origins, name)
}

// RoleOf returns whose files a profile grants, given the name that it was loaded under.
func RoleOf(name string) policy.Role {
	switch {
	case name == policy.OriginSystem:
		return policy.RoleSystem
	case name == Bundle || !isBuiltin(name):
		return policy.RoleUser
	case name == "git":
		return policy.RoleRepository
	}
	return policy.RoleTool
}

func isBuiltin(name string) bool {
	_, err := builtin.Open("builtin/" + name + extension)
	return err == nil
}

// relabel names a profile of the user's by its file, if its own name is taken.
func (s *Source) relabel() {
	if s.File != "" && IsTaken(s.Name) {
		s.Name = s.File
	}
}
