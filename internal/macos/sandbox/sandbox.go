// Package sandbox runs one session on macOS: under a Seatbelt profile always,
// and under an Endpoint Security client too if there can be one. What only a Mac
// has comes in through [System], so the rest is tested on Linux as well.
package sandbox

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/macos/denials"
	"github.com/contain/contain/internal/macos/macplan"
	"github.com/contain/contain/session"
)

// System is the machine.
type System struct {
	// Launcher is the path of sandbox-exec.
	Launcher string
	// Log is the path of the program that reads the system's log, or "".
	Log string
	// UserDirs are as in macplan.Mac.Site.
	UserDirs []string
	// NoSeatbelt is why the machine cannot apply a profile, or "".
	NoSeatbelt string
	// Connect creates a client. If the client fails later, it calls fatal on a goroutine of its own.
	Connect func(a *esauth.Authorizer, fatal func(error)) (Client, error)
	// Processes lists the machine's processes, but for those that have exited.
	Processes func() ([]Entry, error)
	// PathOf returns the canonical path of an open file.
	PathOf func(fd int) (string, error)
	// GuardianEnv makes this program, when it is started again, call [Guard].
	GuardianEnv []string
}

// Client is an Endpoint Security client.
type Client struct {
	Source
	Descendants, FailClosed bool
}

// Source is the part of package endpointsecurity that a session uses.
type Source interface {
	Govern(s *session.Session, terminal string)
	Members() []int
	Close() error
}

// Probe finds out what the machine can enforce. Only creating a client tells whether one can be.
func Probe(system System) plan.Host {
	mac, source := system.connect(esauth.NewAuthorizer(""), func(error) {})
	if source != nil {
		_ = source.Close()
	}
	return mac.Host()
}

func (s System) connect(a *esauth.Authorizer, fatal func(error)) (macplan.Mac, Source) {
	client, err := s.Connect(a, fatal)
	if err != nil {
		return macplan.Mac{NoSeatbelt: s.NoSeatbelt, NoClient: err.Error()}, nil
	}
	mac := macplan.Mac{NoSeatbelt: s.NoSeatbelt, Descendants: client.Descendants, FailClosed: client.FailClosed}
	return mac, client.Source
}

// Sandbox is a session, from before its command starts until nothing is left of it.
type Sandbox struct {
	system     System
	job        *job.Job
	authorizer *esauth.Authorizer
	source     Source // nil under Seatbelt alone
	warn       func(option.Message)
	launch     *launch
	guardian   *guardian
	denials    *denials.Stream
	meter      job.Meter

	mu      sync.Mutex // taken before any lock of the source
	process *Process
	failure error // of the client
}

// Open makes the session and writes its start record. Finish must be called.
func Open(system System, req *job.Request, record func(esauth.Record), warn func(option.Message)) (*Sandbox, error) {
	s := &Sandbox{system: system, authorizer: esauth.NewAuthorizer(string(req.Home)), warn: warn}
	mac := macplan.Mac{NoSeatbelt: system.NoSeatbelt}
	// This precedes the anchoring of the grant, which an enclosing sandbox could fail for a less telling reason.
	if _, err := plan.Make(mac.Host(), plan.Request{Mode: req.Mode, Own: new(policy.Policy)}); err != nil {
		return nil, err
	}
	if req.Mode != plan.KernelOnly {
		mac, s.source = system.connect(s.authorizer, s.abort)
	}
	site := mac.Site(req, system.UserDirs)
	site.Authorizer, site.Streams, site.Warn = s.authorizer, []int{0, 1, 2}, warn
	var err error
	if s.job, err = job.Prepare(req, site); err == nil {
		s.launch, err = newLaunch(system, s.job) // a dry run must refuse what a real run would
	}
	if err != nil {
		s.release()
		return nil, err
	}
	for _, warning := range s.job.Warnings {
		warn(warning)
	}
	s.authorizer.Begin(s.job.Session, s.job.StartRecord(), req.Detail, record)
	if s.job.Session.Children != nil {
		s.authorizer.Begin(s.job.Session.Children, s.job.Narrowed().StartRecord(), event.Nothing, nil)
	}
	if err := s.job.Begin(); err != nil {
		s.Finish(job.NotStarted(err))
		return nil, err
	}
	return s, nil
}

// Job returns the session's job.
func (s *Sandbox) Job() *job.Job { return s.job }

// Plan returns how the session is enforced.
func (s *Sandbox) Plan() *plan.Plan { return s.job.Plan }

// HasClient reports whether processes wait for this process's answers, so that it must never stop.
func (s *Sandbox) HasClient() bool { return s.source != nil }

// Start starts the command.
func (s *Sandbox) Start(streams *terminal.Relay) (*Process, error) {
	ownTerminal, err := s.launch.attach(streams)
	if err != nil {
		return nil, err
	}
	if err := withholdDescriptors(); err != nil {
		return nil, err
	}
	// The guardian starts before Govern, which takes the next child for the command.
	if s.guardian, err = startGuardian(s.system.GuardianEnv, s.job.TempDirs()...); err != nil {
		return nil, fmt.Errorf("cannot start the guardian: %w", err)
	}

	s.followLog()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return nil, s.failure
	}
	if s.source != nil {
		s.source.Govern(s.job.Session, ownTerminal)
	}
	s.meter = job.NewMeter()
	pid, err := s.launch.start(streams)
	if err != nil {
		return nil, err
	}
	s.guardian.watch(pid)
	s.process = &Process{pid: pid, tree: tree{leader: pid, list: s.system.Processes, source: s.source}}
	return s.process, nil
}

// followLog gets a report for a session that has no client, if anyone wants one.
func (s *Sandbox) followLog() {
	if s.source != nil || s.system.Log == "" || s.job.Request.Detail == event.Nothing {
		return
	}
	record := func(d denials.Denial) { d.Record(s.authorizer, s.job.Session, resolve.Find) }
	var err error
	if s.denials, err = denials.Follow(s.system.Log, s.launch.input.Tag, record); err != nil {
		s.warn(option.Sprintf("no denial will be reported, since the system's log cannot be read: %v", err))
	}
}

// abort ends a session that the client can no longer vouch for.
func (s *Sandbox) abort(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = fmt.Errorf("the session was ended: %w", cause)
	if s.process != nil {
		_ = s.process.tree.kill() // Finish tries again, and reports
	}
}

// Terminate asks every process of the session to end, stopped ones too.
func (s *Sandbox) Terminate() { _, _ = s.process.tree.signal(syscall.SIGTERM, syscall.SIGCONT) }

// Finish kills what is left, removes what was made and writes the end record.
// If the sandbox itself failed, it says so and makes that the result.
func (s *Sandbox) Finish(result *job.Result) {
	s.mu.Lock()
	if p := s.process; p != nil {
		if err := p.tree.kill(); err != nil {
			s.warn(option.Sprintf("some of the session's processes may still be running: %v", err))
		}
		result.Usage = s.meter.Read()
		if result.Code == statusBadProfile && s.failure == nil && s.launch.profileIsRejected() {
			s.failure = errors.New("the command did not start: this macOS rejects the Seatbelt profile")
		}
		if s.failure != nil {
			s.warn(option.Of(s.failure))
			*result = job.Result{Code: job.StatusFailure}
		}
	}
	s.process = nil
	s.mu.Unlock()

	s.release()
	if s.job.Session.Children != nil {
		s.authorizer.End(s.job.Session.Children, esauth.Record{Status: new(result.Status())})
	}
	s.job.End(s.authorizer, result)
}

func (s *Sandbox) release() {
	s.denials.Close()
	if s.source != nil {
		_ = s.source.Close()
	}
	if s.job != nil {
		s.job.Close()
	}
	if s.guardian != nil {
		s.guardian.dismiss()
	}
}
