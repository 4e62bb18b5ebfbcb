package live

import (
	"errors"
	"fmt"
	"slices"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/lib/pattern"
)

const again = "; start the command again with it"

// admit says why a facet cannot be added, if it cannot.
func (r *room) admit(a policy.Addition) error {
	seesReads := r.Plan.SeesReads()
	switch facet := a.Facet; facet.Kind() {
	case grant.FS:
		if !seesReads {
			return option.Errorf("under %s with no mount view the kernel alone decides what can be read, "+
				"and its rules are fixed"+again, option.Fast)
		}
		return r.admitPath(a.Anchor, policy.AccessOf(facet))
	case grant.Net:
		if !seesReads && policy.HostOf(facet) == policy.Name {
			return option.Errorf("under %s with no mount view names resolve only if one was granted at the start; "+
				"add an address, or start again", option.Fast)
		}
		return nil
	case grant.Exec:
		return r.admitProgram(facet)
	case grant.PTY:
		return errors.New("the command's streams were chosen when it started" + again)
	default:
		return errors.New("it is only passed on in CONTAIN_GRANT, which a running program has read already" + again)
	}
}

func (r *room) admitPath(o *resolve.Object, access policy.Access) error {
	p := r.Session.Policy
	// The session is running, and may have asked for this very path.
	isPlanted := func(link string) bool { return p.CanWrite(resolve.Dir(link)) }
	if i := slices.IndexFunc(o.Symlinks, isPlanted); i >= 0 {
		const format = "the command can change the symlink %s, which now leads to %s; name that if it is meant"
		return fmt.Errorf(format, o.Symlinks[i], o.Path)
	}
	const narrower = "; name a narrower path"
	reachesProcesses := o.Path == "/proc" || access == policy.WriteAccess && resolve.Within(o.Path, "/proc")
	if reachesProcesses || resolve.Within("/dev/pts", o.Path) {
		return errors.New("only the kernel's rules can leave the terminals and processes out of it" + narrower)
	}
	own := r.Request.Unreadable
	if access == policy.WriteAccess {
		own = r.Request.Reserved
	}
	for _, dir := range own {
		overlaps := func(name string) bool { return resolve.Within(name, o.Path) || resolve.Within(o.Path, name) }
		if slices.ContainsFunc(pattern.ReservedPaths(dir), overlaps) {
			return fmt.Errorf("it would reach contain's own settings in %s"+narrower, dir)
		}
	}
	return nil
}

func (r *room) admitProgram(facet grant.Facet) error {
	if facet.Mode() == grant.Full {
		return nil
	}
	pin, found := r.Request.Search(resolve.Find).Pin(facet.Argv()[0])
	if !found {
		return errors.New("it is not on the PATH that the session started with; give its path")
	}
	if o := resolve.Describe(pin.Found); o != nil && !canRun(r.Session, o) {
		const format = "the kernel runs programs only from what was granted at the start, which leaves out %s"
		return fmt.Errorf(format+again, o.Path)
	}
	return nil
}
