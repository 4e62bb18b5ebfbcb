package supervisor

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
)

// tree is all the sessions of one supervisor.
type tree struct {
	host       plan.Host
	authorizer *esauth.Authorizer
	source     *seccomp.Source
	skipsOpens bool // the filter does, so no session can be given a hosts file of its own
	requests   wire.Budget

	mu        sync.Mutex
	members   map[*seccomp.Sandbox]*member
	launchers int // connected from inside
}

// member is one live session.
type member struct {
	job     *job.Job
	sandbox *seccomp.Sandbox
	parent  *member

	// Guarded by the tree's lock.
	children  []*member
	ending    bool
	launchers map[*wire.Conn]bool // connected from this session

	begun   chan struct{}  // closed once the start record is out
	serving sync.WaitGroup // the launchers
	ended   sync.Once
}

// add opens a job's session, and the one of its programs if they are narrowed.
// It takes the job over.
func (t *tree) add(j *job.Job, parent *member, deliver func(esauth.Record)) (*member, error) {
	m, err := t.addSession(j, parent, j.Request.Detail, deliver)
	if err != nil {
		j.Close()
		return nil, err
	}
	if j.Session.Children != nil {
		if _, err := t.addSession(j.Narrowed(), m, event.Nothing, nil); err != nil {
			t.end(m, job.StatusFailure)
			return nil, err
		}
	}
	return m, nil
}

func (t *tree) addSession(j *job.Job, parent *member, detail event.Detail, deliver func(esauth.Record)) (m *member, err error) {
	setup := seccomp.Setup{Session: j.Session, Ruleset: -1, TempDir: j.TempDir}
	if p := j.Session.Policy; !j.Session.Advisory {
		dialsForItself := j.Plan.Mode == plan.KernelOnly && (p.OpenNetwork() || p.Listens())
		if setup.Ruleset, err = landlock.Compile(t.host.Landlock, j.Session.Policy, dialsForItself); err != nil {
			return nil, err
		}
	}
	j.Session.Policy.Release()
	m = &member{job: j, parent: parent, launchers: map[*wire.Conn]bool{}, begun: make(chan struct{})}
	if err := t.enrol(m, setup); err != nil {
		_ = unix.Close(setup.Ruleset)
		return nil, err
	}
	// Outside the lock, since a contained launcher decides how fast it takes records.
	t.authorizer.Begin(j.Session, j.StartRecord(), detail, deliver)
	close(m.begun)
	return m, nil
}

func (t *tree) enrol(m *member, setup seccomp.Setup) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.parent != nil {
		if m.parent.ending {
			return errors.New("the parent session is ending")
		}
		setup.Parent = m.parent.sandbox
	}
	if m.sandbox, err = t.source.Add(setup); err != nil {
		return err
	}
	if t.members[m.sandbox] = m; m.parent != nil {
		m.parent.children = append(m.parent.children, m)
	}
	return nil
}

// end closes a session whose processes are dead, and its descendants with it.
func (t *tree) end(m *member, status int) {
	m.ended.Do(func() {
		<-m.begun
		t.dismissLaunchers(m)
		t.mu.Lock()
		children := slices.Clone(m.children)
		t.mu.Unlock()
		for _, child := range children {
			if child.job.Session.IsChildren() {
				t.end(child, status)
			} else {
				t.end(child, job.Result{Signal: unix.SIGKILL}.Status())
			}
		}
		m.sandbox.Close()
		t.authorizer.End(m.job.Session, status)
		if !m.job.Session.IsChildren() {
			m.job.Close()
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if delete(t.members, m.sandbox); m.parent != nil {
			m.parent.children = slices.DeleteFunc(m.parent.children, func(other *member) bool { return other == m })
		}
	})
}

// terminate asks every process of the session to end, stopped ones too.
func (m *member) terminate() {
	pids, _ := procfs.Processes() // any that are missed are killed at the end
	members := m.sandbox.Members()
	spawn.SignalListed(pids, members, unix.SIGTERM)
	spawn.SignalListed(pids, members, unix.SIGCONT)
}
