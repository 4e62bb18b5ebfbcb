package supervisor

import (
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// service is what all the sessions of one supervisor share.
type service struct {
	authorizer *esauth.Authorizer
	source     *seccomp.Source
	requests   wire.Budget
	rooms      job.Rooms // the outermost session's, or nil

	// mu guards the launchers of the service and of each member. No other lock of this package is taken under it.
	mu        sync.Mutex
	launchers int // connected from inside
}

// member is what the supervisor keeps for a session.
type member struct {
	job     *job.Job
	sandbox *seccomp.Sandbox

	launchers map[*wire.Conn]bool // connected from this session; nil once the session is ending
	begun     chan struct{}       // closed once the start record is out
	serving   sync.WaitGroup      // the launchers
	ended     sync.Once
}

// add opens a job's session, and the session of its programs if they are narrowed. It takes the job over.
func (v *service) add(j *job.Job, deliver func(esauth.Record)) (*member, error) {
	m, err := v.open(j)
	if err != nil {
		j.Close()
		return nil, err
	}
	err = v.begin(m, j.Request.Detail, deliver)
	if err == nil && j.Session.Children != nil {
		var programs *member
		if programs, err = v.open(j.Narrowed()); err == nil {
			err = v.begin(programs, event.Nothing, nil)
		}
	}
	if err != nil {
		j.Stop()
		v.end(m, job.NotStarted(err))
		return nil, err
	}
	return m, nil
}

// open builds a session's floor, and adds the session to the source.
func (v *service) open(j *job.Job) (m *member, err error) {
	m = session.State[member](j.Session)
	m.job, m.launchers, m.begun = j, map[*wire.Conn]bool{}, make(chan struct{})
	if !j.Session.Learning {
		err = landlock.Build(j.Session, j.Plan.Floor)
	}
	j.Session.Policy.Release()
	if err == nil {
		m.sandbox, err = v.source.Add(j.Session, j.TempDir)
	}
	if err != nil {
		landlock.Release(j.Session)
		return nil, err
	}
	return m, nil
}

func (v *service) begin(m *member, detail event.Detail, deliver func(esauth.Record)) error {
	defer close(m.begun)
	v.authorizer.Begin(m.job.Session, m.job.StartRecord(), detail, deliver)
	return m.job.Begin()
}

// adjust lets the rooms change how the session's command is started.
func (m *member) adjust(c *spawn.Command) error {
	for _, adjust := range seccomp.HooksOf(m.job.Session).Launch {
		if err := adjust(c); err != nil {
			return err
		}
	}
	return nil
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
				shared := job.Result{Code: result.Code, Signal: result.Signal}
				shared.TimedOut, shared.StartError = result.TimedOut, result.StartError
				v.end(session.State[member](other), &shared)
			} else if other.Parent == s {
				v.end(session.State[member](other), &job.Result{Signal: unix.SIGKILL})
			}
		}
		m.sandbox.Close()
		landlock.Release(s)
		m.job.End(v.authorizer, result)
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
		label, err := spawn.LabelOf(pid)
		if err != nil || !matches(label) || hasFatalSignal(pid) || endsByItself(pid) {
			continue
		}
		// A process that is exiting has no executable any more.
		if p := trap.Describe(pid); p.Executable != "" {
			v.authorizer.NoteEnded(m.job.Session, p)
		}
	}
	spawn.KillLabelled(matches)
}

// hasFatalSignal reports whether a process has been told to end, and has not been scheduled since.
func hasFatalSignal(pid int) bool {
	const fatal = 1<<(unix.SIGKILL-1) | 1<<(unix.SIGTERM-1)
	status := procfs.Status(pid)
	return (status.Bits("SigPnd", 16)|status.Bits("ShdPnd", 16))&fatal != 0
}

// endsByItself recognises the helpers of Python and Go that only wait for their parent to go.
func endsByItself(pid int) bool {
	line, _ := procfs.Read(pid, "cmdline")
	return strings.Contains(line, "from multiprocessing.") || strings.Contains(line, "** telemetry **")
}
