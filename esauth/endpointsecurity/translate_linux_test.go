package endpointsecurity

import (
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/libes"
	"github.com/contain/contain/internal/macos/seatbelt"
)

// ruled delivers a message and returns the record that its answer rests on.
func (f *fixture) ruled(m message, want answer) esauth.Record {
	f.t.Helper()
	assert.Equal(f.t, want, f.deliver(m), "%s %q", m.kind, m.files)
	records := f.decisions()
	require.NotEmpty(f.t, records)
	assert.Equal(f.t, map[answer]esauth.Enforcement{allowed: passed, denied: blocked}[want], records[0].Enforcement)
	assert.Equal(f.t, m.kind.String(), records[0].Observation.Call)
	return records[0]
}

func TestEventsOnOneFile(t *testing.T) {
	const protRead, protWrite, mapShared, mapPrivate = 1, 2, 1, 2
	for _, c := range []struct {
		kind    libes.EventType
		op      esauth.Operation
		numbers []uint32
	}{
		{libes.AuthOpen, esauth.Read, []uint32{fRead}},
		{libes.AuthOpen, esauth.Write, []uint32{fWrite}},
		{libes.AuthOpen, esauth.Write, []uint32{fRead | fWrite}},
		{libes.AuthOpen, esauth.Write, []uint32{fRead | fAppend}},
		{libes.AuthOpen, esauth.Write, []uint32{fRead | fTruncate}},
		{libes.AuthOpen, esauth.Open, []uint32{fSearch}},
		{libes.AuthMmap, esauth.Read, []uint32{protRead, 7, mapShared}},
		{libes.AuthMmap, esauth.Read, []uint32{protRead | protWrite, 7, mapPrivate}},
		{libes.AuthMmap, esauth.Write, []uint32{protWrite, 0, mapShared}},
		{libes.AuthFcntl, esauth.Write, []uint32{80}},
		{libes.AuthFcntl, esauth.Write, []uint32{110}},
		{libes.AuthTruncate, esauth.Write, nil},
		{libes.AuthUnlink, esauth.Delete, nil},
		{libes.AuthReaddir, esauth.DirectoryEnumerate, nil},
		{libes.AuthChdir, esauth.Open, nil},
		{libes.AuthUIPCConnect, esauth.Connect, nil},
		{libes.AuthReadlink, esauth.MetadataRead, nil},
		{libes.AuthGetAttrList, esauth.MetadataRead, nil},
		{libes.AuthGetExtAttr, esauth.MetadataRead, nil},
		{libes.AuthListExtAttr, esauth.MetadataRead, nil},
		{libes.AuthFSGetPath, esauth.MetadataRead, nil},
		{libes.AuthSetAttrList, esauth.MetadataWrite, nil},
		{libes.AuthSetExtAttr, esauth.MetadataWrite, nil},
		{libes.AuthDeleteExtAttr, esauth.MetadataWrite, nil},
		{libes.AuthSetFlags, esauth.MetadataWrite, nil},
		{libes.AuthSetMode, esauth.MetadataWrite, nil},
		{libes.AuthSetOwner, esauth.MetadataWrite, nil},
		{libes.AuthSetACL, esauth.MetadataWrite, nil},
		{libes.AuthUtimes, esauth.MetadataWrite, nil},
	} {
		t.Run(fmt.Sprint(c.kind, c.numbers), func(t *testing.T) {
			f := newFixture(t, system{})
			m := message{kind: c.kind, actor: f.start(f.request()), numbers: c.numbers}
			readOnly := denied
			onlyReads := c.op == esauth.Read || c.op == esauth.Open || c.op == esauth.MetadataRead
			if onlyReads || c.op == esauth.DirectoryEnumerate {
				readOnly = allowed
			}
			for name, want := range map[string]answer{"rw/file": allowed, "ro/file": readOnly, "out/file": denied} {
				m.files = f.paths(name)
				r := f.ruled(m, want)
				assert.Equal(t, c.op, r.Observation.Operation)
				assert.Equal(t, f.path(name), r.Observation.Resource.CanonicalPath.Value)
			}
			m.files, m.truncated = f.paths("rw/file"), 1
			assert.Contains(t, f.ruled(m, denied).Policy.Reason, "too long")
			m.files = nil
			assert.Contains(t, f.ruled(m, denied).Policy.Reason, "names no file")
		})
	}
}

func TestEventsOnSeveralFiles(t *testing.T) {
	for _, c := range []struct {
		kind  libes.EventType
		files []string
		name  string
		want  answer
		op    esauth.Operation
	}{
		{libes.AuthClone, []string{"ro/file", "rw"}, "new", allowed, esauth.Create},
		{libes.AuthClone, []string{"out/file", "rw"}, "new", denied, esauth.Read},
		{libes.AuthClone, []string{"rw/file", "ro"}, "new", denied, esauth.Create},
		{libes.AuthCopyFile, []string{"ro/file", "rw"}, "new", allowed, esauth.Create},
		{libes.AuthCopyFile, []string{"out/file", "rw"}, "new", denied, esauth.Read},
		{libes.AuthCopyFile, []string{"rw/file", "ro"}, "new", denied, esauth.Create},
		{libes.AuthCopyFile, []string{"rw/file", "ro", "ro/file"}, "file", denied, esauth.Write},
		{libes.AuthExchangeData, []string{"rw/file", "rw/file"}, "", allowed, esauth.Write},
		{libes.AuthExchangeData, []string{"ro/file", "rw/file"}, "", denied, esauth.Write},
		{libes.AuthExchangeData, []string{"rw/file", "ro/file"}, "", denied, esauth.Write},
		{libes.AuthCreate, []string{"rw/file"}, "", allowed, esauth.Create},
		{libes.AuthCreate, []string{"ro/file"}, "", denied, esauth.Write},
		{libes.AuthCreate, []string{"rw"}, "new", allowed, esauth.Create},
		{libes.AuthCreate, []string{"rw"}, "..", denied, esauth.Create},
		{libes.AuthCreate, []string{"rw"}, "../out/new", denied, esauth.Create},
		{libes.AuthRename, []string{"rw/file", "rw"}, "new", allowed, esauth.Rename},
		{libes.AuthLink, []string{"rw/file", "rw"}, "new", allowed, esauth.Link},
		{libes.AuthUIPCBind, []string{"rw"}, "new", allowed, esauth.Create},
		{libes.AuthSearchFS, []string{"rw"}, "", denied, esauth.DirectoryEnumerate},
	} {
		t.Run(fmt.Sprint(c.kind, c.files, c.name), func(t *testing.T) {
			f := newFixture(t, system{})
			m := message{kind: c.kind, actor: f.start(f.request()), files: f.paths(c.files...), name: c.name}
			assert.Equal(t, c.op, f.ruled(m, c.want).Observation.Operation)
			for m.truncated = 1; c.want == allowed && m.truncated <= len(m.files); m.truncated++ {
				f.ruled(m, denied)
			}
		})
	}
}

func TestAnythingElseIsUnknown(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request("fs:rw:/", "exec:full"))
	const futureEvent = 500
	for _, kind := range []libes.EventType{
		libes.AuthChroot, libes.AuthMount, libes.AuthRemount, libes.AuthKextLoad, libes.AuthSetTime, futureEvent,
	} {
		m := message{kind: kind, actor: command, files: f.paths("rw"), version: 99}
		assert.Equal(t, esauth.Unknown, f.ruled(m, denied).Observation.Operation)
	}
	f.ruled(message{kind: libes.AuthSearchFS, actor: command, files: f.paths("rw")}, allowed)
}

func TestWhatEveryProgramNeeds(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request())
	require.NoError(t, os.Symlink("../rw", f.path("out/in")))
	require.NoError(t, os.Symlink("file", f.path("out/aside")))
	for name, c := range map[string]struct {
		message
		want answer
	}{
		"opening the root":   {f.openOf(command, "/", fRead), allowed},
		"listing the root":   {message{kind: libes.AuthReaddir, files: []string{"/"}}, denied},
		"its own descriptor": {f.openOf(command, "/dev/fd/900", fWrite), allowed},
		"an ordinary fcntl": {
			message{kind: libes.AuthFcntl, files: f.paths("out/file"), numbers: []uint32{3}}, allowed,
		},
		"a link into the grant": {message{kind: libes.AuthReadlink, files: f.paths("out/in")}, allowed},
		"crossing /tmp":         {message{kind: libes.AuthReadlink, files: []string{"/tmp"}}, allowed},
		"crossing /dev/stderr":  {message{kind: libes.AuthReadlink, files: []string{"/dev/stderr"}}, allowed},
		"listing /tmp":          {message{kind: libes.AuthReaddir, files: []string{"/tmp"}}, denied},
		"a link to elsewhere":   {message{kind: libes.AuthReadlink, files: f.paths("out/aside")}, denied},
		"the resolver, as a rule": {
			message{kind: libes.AuthUIPCConnect, files: []string{seatbelt.ResolverSocket}}, allowed,
		},
	} {
		c.actor = command
		assert.Equal(t, c.want, f.deliver(c.message), name)
	}
}

func TestRecordHoldsTheIdentity(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request())
	decomposed := f.write("out/cafe\u0301", "12345")
	st, err := resolve.Lstat(decomposed)
	require.NoError(t, err)

	r := f.ruled(f.openOf(command, decomposed, fRead), denied)
	assert.Equal(t, esauth.Process{
		PID: command.token.PID, PPID: supervisor.token.PID, Name: "command", Executable: command.program,
	}, r.Process)
	assert.Equal(t, "fs:ro:"+decomposed, r.Policy.Suggestion)
	resource := r.Observation.Resource
	assert.Equal(t, esauth.Field[string]{Value: decomposed, Evidence: esauth.Authoritative}, resource.CanonicalPath)
	composed := esauth.Field[string]{Value: f.path("out/caf\u00e9"), Evidence: esauth.Supporting}
	assert.Equal(t, composed, resource.UnicodePath)
	assert.Equal(t, st.ID, resolve.ID{Dev: resource.Device.Value, Ino: resource.Inode.Value})
	assert.Equal(t, st.Modified, resource.Modified.Value.UnixNano())
	assert.EqualValues(t, 5, resource.Size.Value)
	assert.Equal(t, "file", resource.FileType.Value)
	assert.Empty(t, resource.RequestedPath, "the system does not supply it")
}

func TestTerminals(t *testing.T) {
	const slave, device = "/dev/ttys012", 16<<24 | 12
	t.Run("not granted", func(t *testing.T) {
		f := newFixture(t, system{})
		command := f.start(f.request("fs:rw:/dev"))
		for _, name := range []string{"/dev/ptmx", "/dev/tty", commandTerminal} {
			r := f.ruled(f.openOf(command, name, fRead|fWrite), denied)
			assert.Equal(t, esauth.PTY, r.Observation.Operation)
			assert.Equal(t, "pty:on", r.Policy.Suggestion)
		}
	})
	t.Run("granted", func(t *testing.T) {
		f := newFixture(t, system{})
		command := f.start(f.request("pty:on", "fs:rw:/dev"))
		for name, want := range map[string]answer{
			"/dev/ptmx": allowed, "/dev/tty": allowed, commandTerminal: allowed, slave: denied, "/dev/ptyp0": denied,
		} {
			assert.Equal(t, want, f.reads(command, name), name)
		}
		chmod := message{kind: libes.AuthSetMode, actor: command, files: []string{"/dev/ptmx"}}
		assert.Equal(t, denied, f.deliver(chmod))

		f.notify(libes.NotifyPTYGrant, command, proc{}, device)
		assert.Equal(t, allowed, f.reads(command, slave))
		f.notify(libes.NotifyPTYClose, command, proc{}, device)
		assert.Equal(t, denied, f.reads(command, slave))
		f.notify(libes.NotifyPTYGrant, command, proc{}, device)
		f.notify(libes.NotifyPTYGrant, launchd, proc{}, device)
		assert.Equal(t, denied, f.reads(command, slave), "the number has gone to another")
	})
}

func TestOtherProcesses(t *testing.T) {
	for _, specs := range [][]string{nil, {"exec:full"}} {
		t.Run(fmt.Sprint(specs), func(t *testing.T) {
			f := newFixture(t, system{})
			command := f.start(f.request(specs...))
			child, debugging := f.fork(command), denied
			if specs != nil {
				debugging = allowed
			}
			for kind, inside := range map[libes.EventType]answer{
				libes.AuthSignal: allowed, libes.AuthProcCheck: allowed, libes.AuthProcSuspendResume: allowed,
				libes.AuthGetTask: debugging, libes.AuthGetTaskRead: debugging,
			} {
				f.ruled(message{kind: kind, actor: command, other: child}, inside)
				r := f.ruled(message{kind: kind, actor: command, other: supervisor}, denied)
				assert.Equal(t, esauth.Signal, r.Observation.Operation)
				assert.Equal(t, "process 50", r.Observation.Target)
				assert.Equal(t, allowed, f.deliver(message{kind: kind, actor: command, other: command}))
			}
			assert.Equal(t, allowed, f.deliver(message{kind: libes.AuthProcCheck, actor: command}))
			assert.Equal(t, denied, f.deliver(message{kind: libes.AuthProcSuspendResume, actor: command}))
		})
	}
}

// writerWitness notes whether the latest change gave its caller a writable descriptor.
type writerWitness struct{ givesWriter atomic.Bool }

func (w *writerWitness) Before(_ esauth.Operation, e *event.Event) (func(bool), error) {
	w.givesWriter.Store(e.GivesWriter)
	return nil, nil
}

func TestOpenForWritingAndCreateGiveAWriter(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request())
	var w writerWitness
	esauth.HooksOf(f.source.tree.governed()).Witnesses = []esauth.Witness{&w}
	givesWriter := func(m message) bool {
		require.Equal(t, allowed, f.deliver(m))
		return w.givesWriter.Load()
	}
	assert.True(t, givesWriter(f.openOf(command, "rw/file", fRead|fWrite)))
	assert.False(t, givesWriter(f.openOf(command, "rw/file", fRead|fTruncate)))
	assert.True(t, givesWriter(message{kind: libes.AuthCreate, actor: command, files: f.paths("rw"), name: "new"}))
	assert.False(t, givesWriter(message{kind: libes.AuthTruncate, actor: command, files: f.paths("rw/file")}))
}
