// Package children moves each program that a command starts to a narrower session, before its first instruction.
//
// Only a process itself can take on a Landlock layer. So the new image is made to do that: a system call instruction
// is written at its entry point, stepped over, and removed again.
package children

import (
	"fmt"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/environ"
)

// maxEnv is half of the stack that the kernel has ready below a new program's arguments.
const maxEnv = 64 << 10

// Settings are what the command's programs have beside their grant.
type Settings struct {
	// Env has NAME=VALUE for each variable that the programs get, and NAME for each that they lose.
	Env job.Texts `json:",omitempty"`
}

type room struct{ job.Base }

// Open implements job.Settings.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	const pointerSize = 8
	switch {
	case !j.Request.NarrowChildren:
		return nil, nil
	case slices.ContainsFunc(s.Env, job.HasNUL):
		return nil, job.ErrNUL
	case len(strings.Join(s.Env, " "))+pointerSize*len(s.Env) > maxEnv:
		return nil, fmt.Errorf("the variables of the command's programs may take %d KiB", maxEnv>>10)
	}
	j.ChildrenEnv = environ.List(s.Env)
	return &room{job.Base{Job: j}}, nil
}

// editEnv turns the variables that the command gives a program into those that the program gets.
func (r *room) editEnv(given []string) []string {
	env := environ.List(given)
	for _, change := range r.ChildrenEnv {
		name, value, isSet := strings.Cut(change, "=")
		old, wasGiven := env.Lookup(name)
		// A value that the command chose for this program stands.
		wasChosen := wasGiven && !slices.Contains(r.Env, name+"="+old)
		if !isSet {
			env = env.Without(name)
		} else if !wasGiven || old != value && !wasChosen {
			env = env.With(name, value)
		}
	}
	return env
}
