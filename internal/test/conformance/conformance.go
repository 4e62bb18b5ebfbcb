// Package conformance reads the vectors in testdata/vectors, which every back
// end must decide alike. It is for tests.
//
// A file holds a tree, a grant and cases. In all three, $T is the tree's root,
// from which relative paths start too.
package conformance

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/testdata/vectors"
)

// Vector is one act under one grant, and the decision that it must get.
type Vector struct {
	Name string
	// Grant is the file's specs and then the case's own.
	Grant []string
	// Guards are the file's.
	Guards []job.Rule `toml:"-"`
	// Action is a key of the actions table.
	Action string
	// Path is as the program spells it. To is the new name in a rename or link.
	Path, To string
	Argv     []string
	Decision esauth.Decision
	// Needs is what a back end must see, beyond paths, to reach the decision:
	// "argv", "links" or nothing.
	Needs string

	// Plant sets these: the canonical paths that Path and To come to, and the
	// value of PATH by which the grant's programs are pinned.
	Object, Destination, SearchPath string `toml:"-"`

	tree map[string]string
}

type action struct {
	operation esauth.Operation
	// namesEntry says that a symlink at the end of the path is not followed.
	namesEntry bool
}

var actions = map[string]action{
	"read":     {esauth.Read, false},
	"list":     {esauth.DirectoryEnumerate, false},
	"chdir":    {esauth.Open, false},
	"getattr":  {esauth.MetadataRead, false},
	"readlink": {esauth.MetadataRead, true},
	"write":    {esauth.Write, false},
	"truncate": {esauth.Write, false},
	"create":   {esauth.Create, true},
	"mkdir":    {esauth.Create, true},
	"bind":     {esauth.Create, true},
	"unlink":   {esauth.Delete, true},
	"rename":   {esauth.Rename, true},
	"link":     {esauth.Link, true},
	"chmod":    {esauth.MetadataWrite, false},
	"chown":    {esauth.MetadataWrite, false},
	"utimes":   {esauth.MetadataWrite, false},
	"connect":  {esauth.Connect, false},
	"exec":     {esauth.Execute, false},
	"pty":      {esauth.PTY, false},
}

// Operation is what the action must be recorded as.
func (v Vector) Operation() esauth.Operation { return actions[v.Action].operation }

// Load returns every vector, named FILE/CASE.
func Load() ([]Vector, error) {
	names, err := fs.Glob(vectors.Files, "*.toml")
	if err != nil {
		return nil, err
	}
	var all []Vector
	for _, name := range names {
		cases, err := loadFile(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		all = append(all, cases...)
	}
	return all, nil
}

func loadFile(name string) ([]Vector, error) {
	text, err := vectors.Files.ReadFile(name)
	if err != nil {
		return nil, err
	}
	var file struct {
		Grant, Hide, Protect, Unguard []string
		Tree                          map[string]string
		Cases                         []Vector
	}
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&file); err != nil {
		return nil, err
	}
	var guards guard.Settings
	guards.Add(guard.Lists{Hide: file.Hide, Protect: file.Protect, Unguard: file.Unguard}, 1, job.Typed)
	for i := range file.Cases {
		v := &file.Cases[i]
		if v.Operation() == "" || v.Decision != esauth.Allow && v.Decision != esauth.Deny {
			return nil, fmt.Errorf("case %q has an unknown action or decision", v.Name)
		}
		v.Name = strings.TrimSuffix(name, ".toml") + "/" + v.Name
		v.Grant, v.tree = slices.Concat(file.Grant, v.Grant), file.Tree
		v.Guards = slices.Clone(guards.Rules)
	}
	return file.Cases, nil
}
