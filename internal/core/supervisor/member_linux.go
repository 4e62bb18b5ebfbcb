package supervisor

import (
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/inquiry"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/room/limits"
	"github.com/contain/contain/internal/room/view"
	"github.com/contain/contain/session"
)

// service is what all the sessions of one supervisor share.
type service struct {
	authorizer *esauth.Authorizer
	source     *seccomp.Source
	view       *view.View // or nil
	requests   wire.Budget
	keeper     limits.Keeper
	cautioner  inquiry.Cautioner
	rootStart  esauth.Record // of the outermost session

	mu        sync.Mutex
	launchers int // connected from inside
}

// member is what the supervisor keeps for a session.
type member struct {
	job        *job.Job
	sandbox    *seccomp.Sandbox
	processors []int // that its command is tied to, if any

	// Guarded by the service's lock.
	launchers map[*wire.Conn]bool // connected from this session; nil once it is ending

	begun   chan struct{}  // closed once the start record is out
	serving sync.WaitGroup // the launchers
	ended   sync.Once
}

// add opens a job's session, and the one of its programs if they are narrowed.
// It takes the job over.
func (v *service) add(j *job.Job, deliver func(esauth.Record)) (*member, error) {
	m, err := v.addSession(j, j.Request.Detail, deliver)
	if err != nil {
		j.Close()
		return nil, err
	}
	if j.Session.Children != nil {
		if _, err := v.addSession(j.Narrowed(), event.Nothing, nil); err != nil {
			v.end(m, job.NotStarted(err))
			return nil, err
		}
	}
	return m, nil
}

func (v *service) addSession(j *job.Job, detail event.Detail, deliver func(esauth.Record)) (m *member, err error) {
	m = session.State[member](j.Session)
	m.job, m.launchers, m.begun = j, map[*wire.Conn]bool{}, make(chan struct{})
	if !j.Session.Learning {
		err = landlock.Build(j.Session, j.Plan.Floor)
	}
	j.Session.Policy.Release()
	if err == nil {
		m.sandbox, err = v.source.Add(seccomp.Setup{Session: j.Session, TempDir: j.TempDir, EditEnv: j.ChildrensEnv()})
	}
	if err == nil {
		if err = v.admitSkeleton(j.Session); err != nil {
			j.Session.Close()
		}
	}
	if err != nil {
		landlock.Release(j.Session)
		return nil, err
	}
	m.processors = v.keeper.Add(j.Session, j.Plan, m.sandbox.SharedMemoryPath())
	start := j.StartRecord()
	if j.Session.Parent == nil {
		v.rootStart = start
	}
	v.authorizer.Begin(j.Session, start, detail, deliver)
	close(m.begun)
	return m, nil
}

// end closes a session whose processes are dead, and its descendants with it.
func (v *service) end(m *member, result *job.Result) {
	m.ended.Do(func() {
		<-m.begun
		s := m.job.Session
		s.Seal()
		v.dismissLaunchers(m)
		for _, other := range s.Family() {
			if other == s.Children {
				v.end(session.State[member](other), &job.Result{Code: result.Code, Signal: result.Signal, TimedOut: result.TimedOut, StartError: result.StartError})
			} else if other.Parent == s {
				v.end(session.State[member](other), &job.Result{Signal: unix.SIGKILL})
			}
		}
		v.keeper.End(s, result)
		m.sandbox.Close()
		landlock.Release(s)
		v.authorizer.NoteEnding(s, result.Ending())
		v.authorizer.End(s, result.Status())
		if !s.IsChildren() {
			m.job.Close()
		}
		s.Close()
	})
}

// terminate asks every process of the session to end, stopped ones too.
func (m *member) terminate() {
	pids, _ := procfs.Processes() // any that are missed are killed at the end
	members := m.sandbox.Members()
	spawn.SignalListed(pids, members, unix.SIGTERM)
	spawn.SignalListed(pids, members, unix.SIGCONT)
}

// killSurvivors ends what the command has left running, and has it recorded.
func (v *service) killSurvivors(m *member, matches func(label uint64) bool) {
	pids, _ := procfs.Processes()
	for _, pid := range pids {
		if label, err := spawn.LabelOf(pid); err != nil || !matches(label) || hasFatalSignal(pid) || endsByItself(pid) {
			continue
		}
		// One that is exiting has no file any more.
		if p := trap.Describe(pid); p.Executable != "" {
			v.authorizer.NoteEnded(m.job.Session, p)
		}
	}
	spawn.KillLabelled(matches)
}

// hasFatalSignal reports whether a process has been told to end, and has not had its turn since.
func hasFatalSignal(pid int) bool {
	const fatal = 1<<(unix.SIGKILL-1) | 1<<(unix.SIGTERM-1)
	status := procfs.Status(pid)
	return (status.Bits("SigPnd", 16)|status.Bits("ShdPnd", 16))&fatal != 0
}

// endsByItself knows the helpers of Python and Go that only wait for their parent to go.
func endsByItself(pid int) bool {
	line, _ := procfs.Read(pid, "cmdline")
	return strings.Contains(line, "from multiprocessing.") || strings.Contains(line, "** telemetry **")
}
