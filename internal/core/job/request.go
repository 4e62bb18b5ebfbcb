// Package job turns a request to run a command into a session: it finds the
// command, pins programs, anchors the grant and attenuates it. It starts nothing.
package job

import (
	"cmp"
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

// Request is everything about a run but its standard streams. It crosses
// between processes, and from inside a session it is not to be trusted.
type Request struct {
	Argv, Env Texts
	Dir       Text // absolute
	Chdir     bool // Dir is not where the launcher already is

	// The launcher's own surroundings.
	SearchPath, Home, TempBase Text

	Facets []Facets
	// Children is what the command's programs keep, if NarrowChildren is set.
	Children       []Facets
	NarrowChildren bool

	// These are left out if empty, so that a request without them is one that an earlier release reads.
	Guards []Guard `json:",omitempty"`
	// Unguarded is the directory of contain's caches, from which nothing is run outside.
	Unguarded Text `json:",omitempty"`
	// ToolProfiles are the origins whose paths are a tool's own, and not the user's.
	ToolProfiles Texts     `json:",omitempty"`
	Private      []Private `json:",omitempty"`
	// Loopback is the origin of that setting, if it is wanted.
	Loopback Text   `json:",omitempty"`
	Seeds    []Seed `json:",omitempty"`
	// ChildrenEnv is NAME=VALUE for a variable that the command's programs get, and NAME for one that they do not.
	ChildrenEnv Texts `json:",omitempty"`
	// Domains are the command's, and ChildrenDomains those of its programs.
	Domains         []Domain `json:",omitempty"`
	ChildrenDomains []Domain `json:",omitempty"`
	Secrets         []Secret `json:",omitempty"`
	// LimitOrigins has the origin of each limit, by its name.
	Limits       policy.Limits   `json:",omitzero"`
	LimitOrigins map[string]Text `json:",omitempty"`
	// These, down to Journal, mean nothing in a child session. Live is the origin of that setting, if it is wanted.
	Live  Text   `json:",omitempty"`
	Proxy *Proxy `json:",omitempty"`
	// Ask, if positive, is how long a call that would be denied waits for an answer.
	Ask time.Duration `json:",omitempty"`
	// ChildrenFollow gives the command's programs each addition too.
	ChildrenFollow bool `json:",omitempty"`
	// Reserved are the directories of contain's settings and journals, which no session may change. Unreadable are those in them that none may read.
	Reserved   Texts    `json:",omitempty"`
	Unreadable Texts    `json:",omitempty"`
	Journal    *Journal `json:",omitempty"`
	// These three are for macOS. MayShare lets the command's programs have what cannot be kept from them, IsBundle asks
	// for all that the session lacks in one line, and Preferences are the domains that it may read.
	MayShare    bool  `json:",omitempty"`
	IsBundle    bool  `json:",omitempty"`
	Preferences Texts `json:",omitempty"`
	// Descriptors are those above 2 that the command inherits.
	Descriptors []int `json:",omitempty"`

	TempDir      bool // make a private temporary directory, and grant it
	ReadPrograms bool // grant reading the command and the pinned programs
	Hardlinks    policy.Hardlinks
	Mode         plan.Mode
	NoView       bool `json:",omitempty"`
	Detail       event.Detail
	Timeout      time.Duration
	DryRun       bool
}

// Journal asks for each change to be saved first.
type Journal struct {
	// Dir exists, and gets the journal's own directory. Caches is left out of it.
	Dir, Caches     Text
	Project, Origin Text
	Limit           int64
}

// FitsFirstRelease reports whether nothing would be lost on a supervisor of the first release, which ignores the fields that it does not know.
func (req *Request) FitsFirstRelease() bool {
	return len(req.Guards)+len(req.Private)+len(req.ChildrenEnv)+len(req.Domains)+len(req.ChildrenDomains)+len(req.Secrets) == 0 && req.Loopback == "" && req.Limits == policy.Limits{}
}

// Search returns where the request's programs are looked for.
func (req *Request) Search(find resolve.Finder) exec.Search {
	return exec.Search{Path: string(req.SearchPath), Dir: string(req.Dir), Find: find}
}

// Facets are specs with one origin.
type Facets struct {
	Specs    Texts
	Origin   Text
	Optional bool

	parsed *grant.Grant // spares parsing them again in the same process
}

// FacetsOf returns the specs of a grant.
func FacetsOf(g grant.Grant, origin string, optional bool) Facets {
	return Facets{Specs: g.Specs(), Origin: Text(origin), Optional: optional, parsed: &g}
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

func (req *Request) check() error {
	hasNUL := func(text string) bool { return strings.IndexByte(text, 0) >= 0 }
	switch {
	case len(req.Argv) == 0 && !req.DryRun:
		return errors.New("there is no command to run")
	case slices.ContainsFunc(req.Argv, hasNUL) || slices.ContainsFunc(slices.Concat(req.Env, req.ChildrenEnv), hasNUL) || hasNUL(string(req.Dir)):
		return errors.New("an argument, a variable or the directory contains a NUL byte")
	case len(strings.Join(req.ChildrenEnv, " "))+8*len(req.ChildrenEnv) > maxChildrenEnv:
		return fmt.Errorf("the variables of the command's programs may take %d KiB", maxChildrenEnv>>10)
	case !filepath.IsAbs(string(req.Dir)):
		return fmt.Errorf("the working directory %q is not absolute", req.Dir)
	}
	_, err := policy.ParseHardlinks(string(req.Hardlinks))
	return cmp.Or(err, req.Limits.Check())
}
