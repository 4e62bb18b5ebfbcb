// Package job turns a request to run a command into a session: it finds the command, pins programs, and anchors and
// attenuates the grant. The package starts no process.
package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Request is everything about a run but its standard streams. A request from inside a session is not to be trusted.
type Request struct {
	Argv, Env Texts
	Dir       Text // absolute
	Chdir     bool // Dir is not where the launcher already is

	// The launcher's own surroundings.
	SearchPath, Home, TempBase Text
	// Reserved are the directories of contain's settings and journals, which no session may change.
	// Unreadable are the subdirectories that no session may read. A child session's request has neither.
	Reserved, Unreadable Texts `json:",omitempty"`

	Facets []Facets
	// Children is what the command's programs keep, if NarrowChildren is set.
	Children       []Facets
	NarrowChildren bool
	// Descriptors are those above 2 that the command inherits.
	Descriptors []int `json:",omitempty"`

	TempDir      bool // make a temporary directory, and grant it
	ReadPrograms bool // grant reading the command and the pinned programs
	Hardlinks    policy.Hardlinks
	Mode         plan.Mode
	Detail       event.Detail
	Timeout      time.Duration
	DryRun       bool

	// Rooms may be nil.
	Rooms Rooms `json:",omitempty"`
	Mac   Mac   `json:",omitzero"`
}

// Mac is the part of a request that only macOS reads.
type Mac struct {
	// MayShare lets the command's programs have what macOS cannot keep from them.
	MayShare bool
	// IsBundle asks for one warning that names all that the session lacks.
	IsBundle bool
	// Preferences are the domains of the preferences that the session may read.
	Preferences Texts
}

// HasNUL reports whether a text cannot be given to a program.
func HasNUL(text string) bool { return strings.IndexByte(text, 0) >= 0 }

// ErrNUL is the error for a text with a NUL byte.
var ErrNUL = errors.New("an argument, a variable or the directory contains a NUL byte")

func (req *Request) check() error {
	switch {
	case len(req.Argv) == 0 && !req.DryRun:
		return errors.New("there is no command to run")
	case slices.ContainsFunc(req.Argv, HasNUL), slices.ContainsFunc(req.Env, HasNUL), HasNUL(string(req.Dir)):
		return ErrNUL
	case !filepath.IsAbs(string(req.Dir)):
		return fmt.Errorf("the working directory %q is not absolute", req.Dir)
	}
	_, err := policy.ParseHardlinks(string(req.Hardlinks))
	return err
}

// Search returns where the request's programs are looked for.
func (req *Request) Search(find resolve.Finder) exec.Search {
	return exec.Search{Path: string(req.SearchPath), Dir: string(req.Dir), Find: find}
}

// Facets are specs with one role and one origin.
type Facets struct {
	Specs    Texts
	Role     policy.Role `json:",omitempty"`
	Origin   Text
	Optional bool

	parsed *grant.Grant // spares parsing Specs again in the same process
}

// FacetsOf returns the specs of a grant.
func FacetsOf(g grant.Grant, role policy.Role, origin string, optional bool) Facets {
	return Facets{Specs: g.Specs(), Role: role, Origin: Text(origin), Optional: optional, parsed: &g}
}

func (f Facets) grant() (grant.Grant, error) {
	if f.parsed != nil {
		return *f.parsed, nil
	}
	return grant.Parse(f.Specs...)
}

// Text is a string that survives JSON even if it is not UTF-8.
type Text string

// MarshalJSON encodes the bytes in base64.
func (t Text) MarshalJSON() ([]byte, error) { return json.Marshal([]byte(t)) }

// UnmarshalJSON is the inverse of MarshalJSON.
func (t *Text) UnmarshalJSON(data []byte) error {
	var raw []byte
	err := json.Unmarshal(data, &raw)
	*t = Text(raw)
	return err
}

// Texts are strings that survive JSON even if they are not UTF-8.
type Texts []string

// MarshalJSON encodes each string as a Text.
func (t Texts) MarshalJSON() ([]byte, error) {
	each := make([]Text, len(t))
	for i, text := range t {
		each[i] = Text(text)
	}
	return json.Marshal(each)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (t *Texts) UnmarshalJSON(data []byte) error {
	var each []Text
	err := json.Unmarshal(data, &each)
	*t = make(Texts, len(each))
	for i, text := range each {
		(*t)[i] = string(text)
	}
	return err
}
