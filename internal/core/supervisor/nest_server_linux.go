package supervisor

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/audit"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/linux/spawn"
)

const (
	// maxDepth is Landlock's bound on layers.
	maxDepth = 16
	// maxLaunchers bounds the child sessions that are open at one time.
	maxLaunchers = 512
	// descriptorsPerLauncher are its connection, streams, ruleset and directories.
	descriptorsPerLauncher = 10
)

// accept takes a connection from a launcher inside one of the sessions.
func (t *tree) accept(from *seccomp.Sandbox, connection int) error {
	conn, err := wire.New(connection)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	parent := t.members[from]
	if parent == nil || parent.ending || t.launchers >= launcherLimit() {
		conn.Close()
		return syscall.EAGAIN
	}
	t.launchers++
	parent.launchers[conn] = true
	parent.serving.Go(func() {
		t.serve(parent, conn)
		conn.Close()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.launchers--
		delete(parent.launchers, conn)
	})
	return nil
}

// dismissLaunchers hangs up on the launchers of a session that is ending, and lets
// what they asked for be cleared away. That they are dead is not enough: one can
// have passed its end of the connection on, even to this process as a stream.
func (t *tree) dismissLaunchers(m *member) {
	t.mu.Lock()
	m.ending = true
	launchers := slices.Collect(maps.Keys(m.launchers))
	t.mu.Unlock()
	if len(launchers) == 0 {
		return
	}
	for _, conn := range launchers {
		conn.Close()
	}
	cleared := make(chan struct{})
	go func() {
		m.serving.Wait()
		close(cleared)
	}()
	select {
	case <-cleared:
	case <-time.After(grace): // a request may be stuck on a dead mount
	}
}

// launcherLimit is how many launchers there is room for. They may have three
// quarters of this process's descriptors: it needs the rest to answer calls.
func launcherLimit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // zero if it fails
	return int(min(maxLaunchers, limit.Cur/4*3/descriptorsPerLauncher))
}

// serve runs a child session for as long as its launcher stays connected. The
// launcher is contained, so nothing that it sends is trusted.
func (t *tree) serve(parent *member, conn *wire.Conn) {
	m, release, err := t.requests.ReceiveRequest(conn)
	defer release() // the session keeps its request
	if err != nil {
		err = fmt.Errorf("bad request for a child session: %w", err)
	} else if err = checkRequest(parent, m); err == nil {
		err = t.runChild(parent, conn, m.Request)
	}
	if err != nil {
		_ = conn.Send(wire.Message{Failure: job.Fail(err)})
	}
}

func checkRequest(parent *member, m wire.Message) error {
	if m.Version != wire.Version || m.Request == nil {
		return errors.New("the contain that runs this session is another release; use the same one inside and outside")
	}
	depth := parent.job.Session.Depth() + 1
	if m.Request.NarrowChildren {
		depth++
	}
	if depth > maxDepth {
		return fmt.Errorf("sessions are nested too deep: Landlock allows %d layers", maxDepth)
	}
	return nil
}

func (t *tree) runChild(parent *member, conn *wire.Conn, req *job.Request) error {
	j, err := job.Prepare(req, job.Setting{Host: t.host, Find: parent.find, Parent: parent.job})
	if err != nil {
		return err
	}
	if t.skipsOpens && needsResolver(j.Session) {
		j.Warnings = append(j.Warnings, "host names will not resolve in this session, since the outermost one runs with --fast "+
			"and names no host; leave out --fast there, or grant addresses here")
	}
	for _, warning := range j.Warnings {
		_ = conn.Send(wire.Message{Warning: job.Text(warning)})
	}
	records := audit.NewQueue(func(r esauth.Record) bool { return conn.Send(wire.Message{Record: &r}) == nil })
	defer records.Close()
	child, err := t.add(j, parent, records.Put)
	if err != nil {
		return err
	}
	result := job.Result{Signal: syscall.SIGKILL}
	err = child.sandbox.WithRuleset(func(ruleset int) error {
		granted := wire.Granted{Program: job.Text(j.Program), Env: j.Env, PTY: j.Session.Policy.PTY(), Join: child.sandbox.JoinArguments()}
		return conn.Send(wire.Message{Granted: &granted}, ruleset)
	})
	if err == nil {
		result = child.follow(conn)
	}
	t.mu.Lock()
	inhabited := child.seal()
	t.mu.Unlock()
	if inhabited {
		spawn.KillLabelled(child.sandbox.Members())
		child.sandbox.Settle()
	}
	t.end(child, result.Status())
	return err
}

// find looks a path up for a request from the session.
func (m *member) find(untrustedPath string) (*resolve.Object, error) {
	if !filepath.IsAbs(untrustedPath) {
		return new(resolve.Object), syscall.EINVAL // it would start from this process's directory
	}
	// Through /proc/self a path would reach this process, which the view hides as
	// it does any outsider.
	o, err := resolve.View{TID: os.Getpid(), Surroundings: m.sandbox}.Find(untrustedPath)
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
		message, fds, err := conn.ReceiveSmall()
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

// seal keeps a session and its descendants from gaining child sessions, and it
// from being joined, so that a sweep of their labels misses no process. It reports
// whether there can be any. The tree's lock is held.
func (m *member) seal() (inhabited bool) {
	m.stopGrowing()
	return m.sandbox.Seal()
}

func (m *member) stopGrowing() {
	m.ending = true
	for _, child := range m.children {
		child.stopGrowing()
	}
}
