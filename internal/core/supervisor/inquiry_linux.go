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
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/sockets"
)

// Inquire puts a question to the supervisor of this process's session.
func Inquire(q inquiry.Question) (*inquiry.Answer, error) {
	connection, isNested, err := nest.Dial()
	switch {
	case errors.Is(err, unix.EPERM):
		return nil, option.Errorf("this session runs with %s, so nobody sees what it is refused", option.KernelOnly)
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
	var m wire.Message
	switch _, _ = conn.Receive(&m); {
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
		posed, err := inquiry.Pose(q.Operation, q.Targets, m.askerOf(q))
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

func (m *member) askerOf(q *inquiry.Question) inquiry.Asker {
	s, viewer := m.job.Session, m.sandbox.Viewer(q.PID)
	findVisible := func(path string) (*resolve.Object, error) {
		o := new(resolve.Object)
		err := viewer.Resolve(o, operation.Name{Dir: unix.AT_FDCWD, UntrustedPath: path})
		if err == nil && s.Policy.Hides(o) {
			o.Close()
			return &resolve.Object{Requested: path, Path: path, Missing: unix.ENOENT}, nil
		}
		return o, err
	}
	return inquiry.Asker{
		Viewer: viewer, Session: s, Search: exec.Search{Path: string(q.SearchPath), Dir: string(q.Dir), Find: findVisible},
		FlagsOf: func(fd int) operation.OpenFlags {
			info, _ := procfs.DescriptorInfo(q.PID, fd)
			return operation.OpenFlags(info.Bits("flags", 8))
		},
	}
}

// judge answers as the handler of a real call would have the authorizer answer.
func (v *service) judge(m *member, q *inquiry.Posed) (*esauth.Policy, *event.Told) {
	s, e := m.job.Session, &q.Event
	switch {
	case e.Object != nil && e.Object.Served && !m.job.Plan.SeesReads():
		e.Object = &q.Object
	case q.Kind == esauth.Connect && e.Object == nil:
		e.Own = sockets.ListensOn(s, e.Endpoint)
	case q.Kind == esauth.Execute && s.Policy.Hides(e.Object):
		e.Image.Close()
		q.Kind, e.Image = esauth.Read, nil // or the reason would tell whether the program exists
	case q.Form != 0:
		q.Decide(m.sandbox.Means())
	}
	allowed, denied := v.authorizer.Explain(s, q.Kind, e)
	if denied == nil {
		return &allowed, nil
	} else if m.job.Plan.Row(q.Kind).Holder == plan.Nobody {
		reason := "nobody holds it in " + string(m.job.Plan.Mode) + " mode"
		return &esauth.Policy{Decision: esauth.NotGoverned, Reason: reason}, nil
	}
	return nil, denied
}
