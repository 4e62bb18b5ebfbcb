package endpointsecurity

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/libes"
	"github.com/contain/contain/session"
)

// The kernel's flags for an open.
const (
	fRead     = 0x1
	fWrite    = 0x2
	fAppend   = 0x8
	fTruncate = 0x400
	fSearch   = 0x40100000
)

const commandTerminal = "/dev/ttys004"

var (
	launchd    = proc{token: libes.Token{PID: 1, Version: 1}, program: "/sbin/launchd"}
	supervisor = proc{token: libes.Token{PID: 50, Version: 2}, parent: launchd.token, program: "/usr/local/bin/contain"}
)

// A fixture is a source on the stand-in, and a tree with the directories bin,
// rw, ro and out. Its processes exist only in messages.
type fixture struct {
	*standin
	t          *testing.T
	root       string
	source     *Source
	authorizer *esauth.Authorizer
	session    *session.Session
	detail     event.Detail
	fatal      chan error
	serial     int

	// These are set before the event that needs them.
	find    resolve.Finder
	started func(pid int) int64

	mu      sync.Mutex
	records []esauth.Record
}

func newFixture(t *testing.T, sys system) *fixture {
	t.Helper()
	// The names that t.TempDir makes are too long for socket addresses.
	root, err := os.MkdirTemp("", "es")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(root)) })
	root, err = filepath.EvalSymlinks(root)
	require.NoError(t, err)

	fatal := make(chan error, 2)
	f := &fixture{standin: sys.boot(t), t: t, root: root, detail: event.Everything, fatal: fatal, serial: 100}
	f.authorizer, f.find = esauth.NewAuthorizer("/nonexistent"), resolve.Find
	f.started = func(pid int) int64 { return int64(pid)*1e6 + int64(pid) }
	t.Cleanup(func() {
		if f.source != nil {
			assert.NoError(t, f.source.Close())
			assert.False(t, f.source.failed.Load() && f.fatal != nil, "the client failed")
		}
		assert.Empty(t, f.faults())
	})
	for _, dir := range []string{"rw", "ro", "out"} {
		f.write(dir+"/file", "contents")
	}
	for _, name := range []string{"command", "tool", "other"} {
		f.write("bin/"+name, "a binary")
	}
	return f
}

func (f *fixture) connect() (err error) {
	f.source, err = open(Config{Authorizer: f.authorizer, Fatal: func(err error) { f.failures() <- err }}, host{
		lib:     f.lib,
		pid:     supervisor.token.PID,
		find:    func(name string) (*resolve.Object, error) { return f.find(name) },
		started: func(pid int) int64 { return f.started(pid) },
	})
	return err
}

func (f *fixture) failures() chan error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.fatal
}

// expectFatal waits for the one failure that a test has provoked.
func (f *fixture) expectFatal(text string) {
	f.t.Helper()
	select {
	case err := <-f.fatal:
		assert.ErrorContains(f.t, err, text)
	case <-time.After(time.Minute):
		f.t.Fatal("Fatal was not called")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fatal = nil
}

func (f *fixture) path(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return f.root + "/" + name
}

func (f *fixture) paths(names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, f.path(name))
	}
	return paths
}

func (f *fixture) write(name, text string) string {
	f.t.Helper()
	require.NoError(f.t, os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	require.NoError(f.t, os.WriteFile(f.path(name), []byte(text), 0o755))
	return f.path(name)
}

// request grants rw, reading ro and bin, and the specs.
func (f *fixture) request(specs ...string) *job.Request {
	specs = append(specs, "fs:rw:"+f.path("rw"), "fs:ro:"+f.path("ro"), "fs:ro:"+f.path("bin"))
	return &job.Request{SearchPath: job.Text(f.path("bin")), Facets: []job.Facets{{Specs: specs}}}
}

// govern opens the source, and prepares a session as the launcher does.
func (f *fixture) govern(req *job.Request) {
	f.t.Helper()
	if f.source == nil {
		require.NoError(f.t, f.connect())
	}
	req.DryRun, req.Dir, req.Hardlinks = true, job.Text(f.root), policy.DenyLinks
	if req.Mode == "" {
		req.Mode = plan.Default
	}
	j, err := job.Prepare(req, job.Site{Host: plan.Host{OS: "linux", Landlock: 6}, Find: resolve.Find})
	require.NoError(f.t, err)
	f.session = j.Session
	f.authorizer.Begin(f.session, esauth.Record{}, f.detail, func(r esauth.Record) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.records = append(f.records, r)
	})
	if children := f.session.Children; children != nil {
		f.authorizer.Begin(children, esauth.Record{}, event.Nothing, nil)
	}
	f.source.Govern(f.session, commandTerminal)
}

// start returns the command of a new session, already running.
func (f *fixture) start(req *job.Request) proc {
	f.t.Helper()
	f.govern(req)
	command := f.run(f.wrapper(), "bin/command", "command")
	f.decisions()
	return command
}

func (f *fixture) wrapper() proc {
	f.t.Helper()
	return f.run(f.fork(supervisor), wrapperPath, "sandbox-exec")
}

func (f *fixture) child(parent proc) proc {
	f.serial++
	token := libes.Token{PID: f.serial, Version: uint32(f.serial) * 7}
	return proc{token: token, parent: parent.token, program: parent.program}
}

func (f *fixture) notify(kind libes.EventType, actor, other proc, numbers ...uint32) {
	f.t.Helper()
	require.Equal(f.t, notified, f.deliver(message{kind: kind, actor: actor, other: other, numbers: numbers}))
}

func (f *fixture) fork(parent proc) proc {
	f.t.Helper()
	child := f.child(parent)
	f.notify(libes.NotifyFork, parent, child)
	return child
}

// execOf is the message for an exec by p, whose other is the new image.
func (f *fixture) execOf(p proc, program, script string, argv ...string) message {
	f.serial++
	token := libes.Token{PID: p.token.PID, Version: uint32(f.serial) * 7}
	image := proc{token: token, parent: p.parent, program: f.path(program)}
	files := []string{f.path(script), f.root}
	return message{kind: libes.AuthExec, actor: p, other: image, files: files, name: image.program, argv: argv}
}

// finish delivers an exec that must be allowed, and then the news of it.
func (f *fixture) finish(m message) proc {
	f.t.Helper()
	require.Equal(f.t, allowed, f.deliver(m), "exec of %q", m.argv)
	f.notify(libes.NotifyExec, m.actor, m.other)
	return m.other
}

func (f *fixture) run(p proc, program string, argv ...string) proc {
	f.t.Helper()
	return f.finish(f.execOf(p, program, "", argv...))
}

func (f *fixture) openOf(p proc, name string, flags uint32) message {
	return message{kind: libes.AuthOpen, actor: p, files: f.paths(name), numbers: []uint32{flags}}
}

func (f *fixture) reads(p proc, name string) answer { return f.deliver(f.openOf(p, name, fRead)) }

// decisions returns the decision records since it was last called.
func (f *fixture) decisions() (found []esauth.Record) {
	f.source.workers.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.records {
		if r.Type == esauth.DecisionRecord {
			found = append(found, r)
		}
	}
	f.records = nil
	return found
}

// decision returns the only such record.
func (f *fixture) decision() esauth.Record {
	f.t.Helper()
	found := f.decisions()
	require.Len(f.t, found, 1)
	return found[0]
}

var (
	blocked   = esauth.Enforcement{Outcome: esauth.Blocked, By: "endpoint-security"}
	passed    = esauth.Enforcement{Outcome: esauth.Passed, By: "endpoint-security"}
	noOutcome = esauth.Enforcement{Outcome: esauth.NoOutcome}
)
