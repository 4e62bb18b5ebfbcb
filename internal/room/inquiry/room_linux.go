package inquiry

import (
	"cmp"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/session"
)

type room struct {
	job.Base
	history
	// outermost is the room of the outermost session. Only that room's settings and start record count.
	outermost *room
	settings  *Settings
	start     esauth.Record
}

// Open implements job.Settings.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	r := &room{Base: job.Base{Job: j}, settings: s}
	j.Answer(topic, r.answer)
	return r, nil
}

func (r *room) Attach(s *session.Session) error {
	outermost := session.State[*room](s.Outermost())
	if s.Parent == nil {
		*outermost = r
	}
	r.outermost = *outermost
	esauth.HooksOf(s).Denied = r.remember
	return nil
}

func (r *room) Describe(s *session.Session, start *esauth.Record) {
	if s.Parent == nil {
		r.start = *start
	}
}

func (r *room) answer(s *session.Session, untrustedQuery []byte) (any, error) {
	var q Question
	if err := wire.DecodeStrictly(untrustedQuery, &q); err != nil {
		return nil, err
	}
	a := &Answer{Session: s.ID}
	if s.IsLive {
		a.Live = cmp.Or(s.Parent, s).ID
	}
	if q.Operation == "" {
		a.Recent = r.since(q.Since, r.outermost.Authorizer.IsProbe)
	} else if err := r.judge(s, q, a); err != nil {
		return nil, err
	}
	r.outermost.replaceRiskyFlags(a, s.IsLive)
	return a, nil
}

// replaceRiskyFlags leaves the session no risky flag to pass on to the user.
// Only a live session may learn anything of a hidden file.
func (r *room) replaceRiskyFlags(a *Answer, isLive bool) {
	cautioner := r.settings.Cautioner
	cautionFor := sync.OnceValue(func() func(Told) string { return cautioner(r.start, isLive) })
	replace := func(t *Told) {
		if t == nil || t.Flags == nil {
			return
		}
		if cautioner != nil {
			t.Caution = cautionFor()(*t)
		}
		if cautioner == nil || t.Caution != "" {
			t.Flags = nil
		}
	}
	replace(a.Denied)
	for i := range a.Recent {
		replace(&a.Recent[i])
	}
}

// judge fills in what the authorizer would answer to the handler of a real call.
func (r *room) judge(s *session.Session, q Question, a *Answer) error {
	sandbox := seccomp.SandboxOf(s)
	if !sandbox.Sees(q.PID) || !filepath.IsAbs(string(q.Dir)) {
		return unix.EINVAL
	}
	posed, err := Pose(q.Operation, q.Targets, askerOf(s, sandbox.Viewer(q.PID), q))
	if err != nil {
		return err
	}
	defer posed.Close()
	e := &posed.Event
	switch {
	case e.Object != nil && e.Object.Served && !r.Plan.SeesReads():
		e.Object = &posed.Object
	case posed.Kind == esauth.Connect && e.Object == nil:
		e.Own = sockets.ListensOn(s, e.Endpoint)
	case posed.Kind == esauth.Execute && s.Policy.Hides(e.Object):
		e.Image.Close()
		posed.Kind, e.Image = esauth.Read, nil // or the reason would tell whether the program exists
	case posed.Form != 0:
		posed.Decide(sandbox.Means())
	}
	switch allowed, denial := r.outermost.Authorizer.Explain(s, posed.Kind, e); {
	case denial == nil:
		a.Allowed = &allowed
	case r.Plan.Row(posed.Kind).Holder == plan.Nobody:
		a.Allowed = new(NotGoverned(r.Plan.Mode))
	default:
		a.Denied = new(tell(*denial))
	}
	return nil
}

func askerOf(s *session.Session, viewer operation.Viewer, q Question) Asker {
	findVisible := func(path string) (*resolve.Object, error) {
		o := new(resolve.Object)
		err := viewer.Resolve(o, nameOf(path))
		if err == nil && s.Policy.Hides(o) {
			o.Close()
			return &resolve.Object{Requested: path, Path: path, Missing: unix.ENOENT}, nil
		}
		return o, err
	}
	flagsOf := func(fd int) operation.OpenFlags {
		info, _ := procfs.DescriptorInfo(q.PID, fd)
		return operation.OpenFlags(info.Bits("flags", 8))
	}
	search := exec.Search{Path: string(q.SearchPath), Dir: string(q.Dir), Find: findVisible}
	return Asker{Viewer: viewer, Session: s, Search: search, FlagsOf: flagsOf}
}
