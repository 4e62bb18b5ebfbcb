package supervisor

import (
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/inquiry"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/sockets"
)

// Inquire puts a question to the supervisor of this process's session.
func Inquire(q inquiry.Question) (*inquiry.Answer, error) {
	connection, isNested, err := nest.Dial()
	switch {
	case errors.Is(err, unix.EPERM):
		return nil, errors.New("this session runs with --kernel-only, so nobody sees what it is refused")
	case err != nil:
		return nil, err
	case !isNested:
		return nil, ErrNoSession
	}
	conn, err := wire.New(connection)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.Send(wire.Message{Version: wire.Version, Inquiry: &q}); err != nil {
		return nil, err
	}
	switch m, _, _ := conn.Receive(); {
	case m.Answer != nil:
		return m.Answer, nil
	case m.Failure != nil:
		return nil, m.Failure
	}
	return nil, wire.ErrOtherRelease
}

// answer tells a session of itself.
func (v *service) answer(m *member, conn *wire.Conn, q *inquiry.Question) error {
	s := m.job.Session
	a := &inquiry.Answer{Session: s.ID}
	if s.IsLive {
		if a.Live = s.ID; s.Parent != nil {
			a.Live = s.Parent.ID
		}
	}
	if q.Operation == "" {
		a.Recent = slices.DeleteFunc(v.authorizer.Recent(s), func(t event.Told) bool { return t.Time.Before(q.Since) })
	} else {
		if !m.sandbox.Sees(q.PID) || !filepath.IsAbs(string(q.Dir)) {
			return unix.EINVAL
		}
		posed, err := inquiry.Pose(q.Operation, q.Targets, m.placeOf(q))
		if err != nil {
			return err
		}
		defer posed.Close()
		a.Allowed, a.Denied = v.judge(m, posed)
	}
	v.replaceRiskyFlags(a, s.IsLive)
	return conn.Send(wire.Message{Answer: a})
}

// replaceRiskyFlags leaves the session no risky flag to pass on to the user. Only a live session may learn anything of a hidden file.
func (v *service) replaceRiskyFlags(a *inquiry.Answer, isLive bool) {
	cautionFor := sync.OnceValue(func() func(event.Told) string { return v.cautioner(v.rootStart, isLive) })
	replace := func(t *event.Told) {
		if t == nil || t.Flags == nil {
			return
		}
		if t.Caution = cautionFor()(*t); t.Caution != "" {
			t.Flags = nil
		}
	}
	replace(a.Denied)
	for i := range a.Recent {
		replace(&a.Recent[i])
	}
}

func (m *member) placeOf(q *inquiry.Question) inquiry.Place {
	view := resolve.View{TID: q.PID, Surroundings: m.sandbox.Surroundings()}
	lookUp := func(path string, flags resolve.Flags) (*resolve.Object, error) {
		o := new(resolve.Object)
		return o, view.Lookup(o, unix.AT_FDCWD, path, flags)
	}
	findVisible := func(path string) (*resolve.Object, error) {
		o, err := lookUp(path, 0)
		if err == nil && m.job.Session.Policy.Hides(o) {
			o.Close()
			return &resolve.Object{Requested: path, Path: path, Missing: unix.ENOENT}, nil
		}
		return o, err
	}
	return inquiry.Place{
		Search: exec.Search{Path: string(q.SearchPath), Dir: string(q.Dir), Find: findVisible},
		LookUp: func(path string, namesEntry bool) (*resolve.Object, error) {
			if namesEntry {
				return lookUp(path, resolve.Entry)
			}
			return lookUp(path, 0)
		},
		Flags: func(fd int) int {
			info, _ := procfs.DescriptorInfo(q.PID, fd)
			return int(info.Bits("flags", 8))
		},
	}
}

// judge adds what the handler of a real call would know.
func (v *service) judge(m *member, q *inquiry.Posed) (*esauth.Policy, *event.Told) {
	s, e := m.job.Session, q.Event
	switch {
	case q.Op == esauth.Read && s.Policy.Served(e.Object) != nil && m.job.Plan.SeesReads():
		e.Object = s.Policy.Served(e.Object)
	case q.Op == esauth.Connect && e.Object == nil:
		e.Own = sockets.ListensOn(s, e.Endpoint)
	case q.Op == esauth.Execute && s.Policy.Hides(e.Object):
		q.Op, e.Image = esauth.Read, nil // or the reason would tell whether it exists
	case q.Op == esauth.Execute && landlock.CannotLoad(s, e.Object, e.Image.Loaded):
		e.Obstacle, e.Errno = landlock.NotLoadable, unix.EACCES
	}
	allowed, denied := v.authorizer.Explain(s, q.Op, &e)
	if denied != nil && m.job.Plan.Row(q.Op).Holder == plan.Nobody {
		return &esauth.Policy{Decision: esauth.NotGoverned, Reason: "nobody holds it in " + string(m.job.Plan.Mode) + " mode"}, nil
	} else if denied != nil {
		return nil, denied
	}
	return &allowed, nil
}
