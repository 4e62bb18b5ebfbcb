package supervisor

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/audit"
	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/session"
)

const (
	// maxDepth is Landlock's bound on layers.
	maxDepth = 16
	// maxLaunchers bounds the child sessions that are open at one time.
	maxLaunchers = 512
	// descriptorsPerLauncher are a launcher's connection, streams, ruleset and directories.
	descriptorsPerLauncher = 10
)

// accept takes a connection from a launcher inside one of the sessions.
func (v *service) accept(from *seccomp.Sandbox, connection int) error {
	conn, err := wire.New(connection)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	parent := session.State[member](from.Session())
	isFull := parent.launchers == nil || v.launchers >= maxLaunchers
	if isFull || descriptors.ChildSessions.Take(descriptorsPerLauncher) != nil {
		conn.Close()
		return syscall.EAGAIN
	}
	v.launchers++
	parent.launchers[conn] = true
	parent.serving.Go(func() {
		v.serve(parent, conn)
		conn.Close()
		v.mu.Lock()
		defer v.mu.Unlock()
		v.launchers--
		descriptors.ChildSessions.Release(descriptorsPerLauncher)
		delete(parent.launchers, conn)
	})
	return nil
}

// dismissLaunchers disconnects the launchers of a session that is ending, and waits for their child sessions to end.
// Killing a launcher is not enough: it can have passed its connection on, even to this process as a stream.
func (v *service) dismissLaunchers(m *member) {
	v.mu.Lock()
	launchers := m.launchers
	m.launchers = nil
	v.mu.Unlock()
	if len(launchers) == 0 {
		return
	}
	for conn := range launchers {
		conn.Close()
	}
	blocking.AtMost(grace, m.serving.Wait) // a request may be stuck on a dead mount
}

// serve runs a child session while its launcher stays connected. Nothing that a contained launcher sends is trusted.
func (v *service) serve(parent *member, conn *wire.Conn) {
	var blank job.Rooms
	if v.rooms != nil {
		blank = v.rooms.Blank()
	}
	m, release, err := v.requests.ReceiveRequest(conn, blank)
	defer release() // the session keeps its request
	switch {
	case err != nil:
		err = fmt.Errorf("bad request for a child session: %w", err)
	case m.Query != nil:
		err = parent.answer(conn, m.Topic, m.Query)
	default:
		err = v.runChild(parent, conn, m.Request)
	}
	if err != nil {
		_ = conn.Send(wire.Message{Failure: job.Fail(err)})
	}
}

// answer has a room reply to a query from the session.
func (m *member) answer(conn *wire.Conn, topic string, untrustedQuery []byte) error {
	answer := m.job.AnswererOf(topic)
	if answer == nil {
		return conn.Send(wire.Message{})
	}
	reply, err := answer(m.job.Session, untrustedQuery)
	if err != nil {
		return err
	}
	return conn.Send(struct{ Reply any }{reply})
}

func (v *service) runChild(parent *member, conn *wire.Conn, req *job.Request) error {
	depth := parent.job.Session.Depth() + 1
	if req.NarrowChildren {
		depth++
	}
	if depth > maxDepth {
		return fmt.Errorf("sessions are nested too deep: Landlock allows %d layers", maxDepth)
	}
	j, err := job.Prepare(req, job.Site{Find: parent.find, Parent: parent.job})
	if err != nil {
		return err
	}
	for _, warning := range j.Warnings {
		_ = conn.Send(wire.Message{Warning: &warning})
	}
	records := audit.NewQueue(func(r esauth.Record) bool { return conn.Send(wire.Message{Record: &r}) == nil })
	defer records.Close()
	child, err := v.add(j, records.Put)
	if err != nil {
		return err
	}
	result := job.Result{Signal: syscall.SIGKILL}
	err = child.grant(conn)
	if err == nil {
		result = child.follow(conn)
	}
	// Once the session can gain neither child sessions nor a first process, a sweep of its labels misses none.
	j.Session.Seal()
	if inhabited := child.sandbox.Seal(); inhabited {
		v.killSurvivors(child, child.sandbox.Members())
		child.sandbox.Settle()
	}
	v.end(child, &result)
	return err
}

// grant sends a child session's launcher what it needs to start the command.
func (m *member) grant(conn *wire.Conn) error {
	var launch spawn.Command
	if err := m.adjust(&launch); err != nil {
		return err
	}
	j := m.job
	granted := wire.Granted{
		Program: job.Text(j.Program), Env: job.Texts(j.Env), Preview: job.Preview{Plan: *j.Plan},
		Join: m.sandbox.JoinArguments(), Processors: launch.Processors,
	}
	if j.Request.DryRun {
		granted.Preview = j.Preview()
	}
	return m.sandbox.WithRuleset(func(ruleset int) error { return conn.Send(wire.Message{Granted: &granted}, ruleset) })
}

// find looks a path up for a request from the session.
func (m *member) find(untrustedPath string) (*resolve.Object, error) {
	if !filepath.IsAbs(untrustedPath) {
		return new(resolve.Object), syscall.EINVAL // the lookup would start from this process's directory
	}
	// Through /proc/self a path would reach this process, which resolve.View hides like any other outside the session.
	o, err := resolve.View{TID: os.Getpid(), Surroundings: m.sandbox.Surroundings()}.Find(untrustedPath)
	for _, dir := range o.Left {
		// That ".." leads back out of a hidden directory would show that it exists.
		if !m.job.Session.Policy.Reach(dir).Visible() {
			o.Close()
			return &resolve.Object{Requested: untrustedPath, Path: dir, Missing: syscall.ENOENT}, nil
		}
	}
	return o, err
}

// follow does as the launcher asks, until it reports the end or goes away.
func (m *member) follow(conn *wire.Conn) job.Result {
	hasStreams, terminated := false, false
	for {
		var message wire.Message
		fds, err := conn.ReceiveWith(&message, wire.AdmitSmall)
		adopt := message.Streams && !hasStreams && len(fds) >= 3
		if adopt {
			m.sandbox.AdoptStreams(fds[:3], append(fds, -1)[3])
		}
		wire.CloseAll(fds)
		switch {
		case err != nil:
			return job.Result{Signal: syscall.SIGKILL}
		case adopt:
			hasStreams = true
			_ = conn.Send(wire.Message{Ready: true})
		case message.Result != nil:
			return *message.Result
		case message.Terminate && !terminated:
			terminated = true
			m.terminate()
		}
	}
}
