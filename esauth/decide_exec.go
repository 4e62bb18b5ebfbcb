package esauth

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/session"
)

// decideExec requires read access to every file that the kernel will load, and an exec facet that admits the program.
func decideExec(s *session.Session, isCallers bool, e *event.Event) ruling {
	file := e.Object
	switch {
	case !file.Exists() && !isVisible(s, file):
		return moot(unix.ENOENT) // a search along PATH
	case !file.Exists():
		return moot(file.Missing)
	case file.Anonymous:
		return deny(unix.EACCES, "a memory-backed file is in no grant")
	}

	result := decideRead(s, file, policy.NoAccess)
	if !result.denied() && !file.Stat().Is(unix.S_IFREG) {
		return moot(unix.EACCES)
	}
	if !result.denied() && e.Image.Is32Bit && isVisible(s, e.Image.Program) {
		return deny(unix.EACCES, "it is a 32-bit program, whose system calls cannot be checked; use a 64-bit build")
	}
	facet, err := admit(s, isCallers, e)
	switch {
	case err != nil:
		spec, readable := s.Programs.Suggest(file, e.Argv)
		if readable || !result.denied() {
			result.needs = nil
		}
		if !result.denied() {
			result = deny(unix.EACCES, err.Error())
		}
		result.needs = append(result.needs, need{spec: spec})
	case result.denied():
	case e.Refusal != "":
		return deny(unix.EACCES, e.Refusal)
	default:
		result.facet = facet
	}

	for _, loaded := range e.Image.Loaded {
		r := unlessDetour(s, Execute, loaded, decideRead(s, loaded, policy.NoAccess))
		if !r.denied() || !loaded.Exists() {
			continue
		}
		if result.denied() {
			result.needs = append(result.needs, r.needs...)
		} else {
			result = deny(r.errno, "its interpreter is "+outsideGrant, r.needs...)
		}
		break // naming what a hidden file loads in turn would reveal its contents
	}
	return result
}

func admit(s *session.Session, isCallers bool, e *event.Event) (facet string, err error) {
	// Starting a child session's command is the act of a process in the parent,
	// so only the child's own policy waives the exec facet.
	isHop := e.Launch == event.Hop || e.Launch == event.CommandHop
	switch {
	case isCallers && (e.Launch == event.Command || e.Launch == event.CommandHop):
		return "", nil
	case isHop && s.Programs.AdmitsHop(e.Object, e.Argv[0], e.Image.Script):
		return "", nil
	}
	return s.Programs.Admit(e.Object, e.Argv, e.Image.Script)
}
