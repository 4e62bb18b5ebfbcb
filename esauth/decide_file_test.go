package esauth

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// home is a home directory with a file in each of app, docs and keys.
type home struct {
	t          *testing.T
	dir        string
	authorizer *Authorizer
	records    []Record
}

func newHome(t *testing.T) *home {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, name := range []string{"/app", "/docs", "/keys"} {
		require.NoError(t, os.Mkdir(dir+name, 0o755))
		require.NoError(t, os.WriteFile(dir+name+"/file", []byte("text"), 0o644))
	}
	require.NoError(t, os.Symlink("../keys/file", dir+"/app/link"))
	return &home{t: t, dir: dir, authorizer: NewAuthorizer(dir)}
}

// begin opens a session. It is not attenuated, so that a parent's own judgement shows.
func (h *home) begin(parent *session.Session, writable, readable string) *session.Session {
	var wishes []policy.Wish
	for _, spec := range []string{"fs:rw:" + h.dir + writable, "fs:ro:" + h.dir + readable} {
		facets, err := grant.ParseSpec(spec)
		require.NoError(h.t, err)
		wishes = append(wishes, policy.Wish{Entry: policy.Entry{Facet: facets[0]}})
	}
	p, _, err := policy.Anchor(wishes, policy.DenyLinks, resolve.Find, nil)
	require.NoError(h.t, err)
	s := &session.Session{ID: session.NewID(), Parent: parent, Policy: p}
	h.authorizer.Begin(s, Record{}, event.Everything, func(r Record) { h.records = append(h.records, r) })
	return s
}

// answeringCaller notes its verdict. One that is gone cannot be answered.
type answeringCaller struct {
	errno syscall.Errno
	gone  bool
}

func (*answeringCaller) Describe() Process { return Process{} }

func (c *answeringCaller) Answer(v event.Verdict) Enforcement {
	switch c.errno = v.Errno; {
	case c.gone:
		return Enforcement{Outcome: NoOutcome}
	case v.Errno != 0:
		return Enforcement{Outcome: Blocked}
	}
	return Enforcement{Outcome: Passed}
}

func (h *home) event(names ...string) *event.Event {
	var objects [2]*resolve.Object
	for i, name := range names {
		o, err := resolve.Find(h.dir + name)
		require.NoError(h.t, err)
		h.t.Cleanup(o.Close)
		objects[i] = o
	}
	return &event.Event{Object: objects[0], Second: objects[1]}
}

func (h *home) ask(s *session.Session, op Operation, names ...string) (syscall.Errno, Record) {
	var caller answeringCaller
	h.authorizer.Authorize(s, op, h.event(names...), &caller)
	return caller.errno, h.records[len(h.records)-1]
}

func TestFileDecisions(t *testing.T) {
	h := newHome(t)
	s := h.begin(nil, "/app", "/docs")
	ro, rw := "fs:ro:"+h.dir, "fs:rw:"+h.dir
	expect := func(errno syscall.Errno, suggestion string, op Operation, names ...string) {
		t.Helper()
		got, record := h.ask(s, op, names...)
		assert.Equal(t, errno, got, "%s %s", op, names)
		assert.Equal(t, suggestion, record.Policy.Suggestion, "%s %s", op, names)
		assert.Equal(t, errno != 0, record.Policy.Decision == Deny, "%s %s", op, names)
	}
	for _, op := range []Operation{Read, MetadataRead, Open} {
		expect(0, "", op, "/docs/file")
		expect(unix.ENOENT, ro+"/keys/file", op, "/app/link")
		expect(unix.ENOENT, "", op, "/keys/missing")
		expect(unix.ENOENT, ro+"/keys", op, "/keys/../app/file")
	}
	for _, op := range []Operation{Write, MetadataWrite} {
		expect(0, "", op, "/app/file")
		expect(unix.EACCES, rw+"/docs/file", op, "/docs/file")
		expect(unix.ENOENT, "", op, "/docs/missing")
		expect(unix.EACCES, rw+"/keys", op, "/keys/missing")
	}
	for _, op := range []Operation{Rename, Link} {
		expect(0, "", op, "/app/file", "/app/new")
		expect(unix.EACCES, rw+"/docs", op, "/app/file", "/docs/new")
		expect(unix.EACCES, rw+"/docs", op, "/docs/file", "/app/new")
		expect(unix.EACCES, ro+"/keys", op, "/app/file", "/keys/../app/new")
	}
	expect(0, "", Create, "/app/new")
	expect(unix.EEXIST, "", Create, "/app")
	expect(unix.EACCES, rw+"/keys", Create, "/keys/file")
	expect(0, "", Delete, "/app/file")
	expect(unix.EACCES, "", Delete, "/app") // it would take the home directory
	expect(0, "", MetadataRead, "")
	expect(unix.EACCES, "", DirectoryEnumerate, "")
	expect(unix.EPERM, "", Unknown)
}

func TestEveryAncestorMustAllow(t *testing.T) {
	h := newHome(t)
	parent := h.begin(nil, "/app", "/docs")
	child := h.begin(parent, "/docs", "/keys")
	errno, _ := h.ask(child, Read, "/docs/file")
	assert.Zero(t, errno)
	errno, record := h.ask(child, Write, "/docs/file")
	assert.Equal(t, unix.EACCES, errno)
	assert.Equal(t, parent.ID, record.Policy.DeniedBy)

	_, outer := h.ask(child, Read, "/app/link")
	inner := h.records[len(h.records)-2]
	assert.Equal(t, h.dir+"/keys/file", outer.Observation.Resource.CanonicalPath.Value)
	assert.Equal(t, Resource{RequestedPath: Field[string]{h.dir + "/app/link", Advisory}}, inner.Observation.Resource)
}

func TestCallerWithoutASessionIsDenied(t *testing.T) {
	h := newHome(t)
	ended := h.begin(nil, "/app", "/docs")
	h.authorizer.End(ended, Record{})
	for _, s := range []*session.Session{nil, ended} {
		errno, _ := h.ask(s, Read, "/app/file")
		assert.Equal(t, unix.EACCES, errno)
	}
}

func TestOnlyADeliveredRefusalIsBlocked(t *testing.T) {
	h := newHome(t)
	s := h.begin(nil, "/app", "/docs")
	h.authorizer.Authorize(s, Read, h.event("/keys/file"), &answeringCaller{gone: true})
	h.authorizer.Authorize(s, Read, h.event("/keys/file"), new(answeringCaller))
	h.authorizer.Authorize(s, Read, h.event("/app/file"), new(answeringCaller))
	h.authorizer.End(s, Record{})
	require.Len(t, h.records, 5)
	for i, want := range []Outcome{NoOutcome, Blocked, Passed} {
		assert.Equal(t, want, h.records[1+i].Enforcement.Outcome)
	}
	assert.Equal(t, Counts{Allowed: 1, Denied: 2, Blocked: 1}, *h.records[4].Counts)
}

func TestIdentityLabelsItsEvidence(t *testing.T) {
	h := newHome(t)
	r := identify(h.event("/app/./link").Object)
	assert.Equal(t, Field[string]{h.dir + "/app/./link", Advisory}, r.RequestedPath)
	assert.Equal(t, Field[string]{h.dir + "/app/link", Advisory}, r.NormalizedPath)
	assert.Equal(t, Field[string]{h.dir + "/keys/file", Authoritative}, r.CanonicalPath)
	assert.Equal(t, Field[string]{h.dir + "/keys", Authoritative}, r.ParentPath)
	assert.Equal(t, Field[string]{"resolved", Authoritative}, r.Symlinks)
	assert.Equal(t, Field[string]{"file", Authoritative}, r.FileType)
	assert.Equal(t, Field[int64]{4, Supporting}, r.Size)
	st, err := resolve.Lstat(h.dir + "/keys/file")
	require.NoError(t, err)
	assert.Equal(t, Field[uint64]{st.ID.Ino, Supporting}, r.Inode)
	assert.Equal(t, Advisory, r.Mount.Evidence)

	r = identify(h.event("/keys/missing/e\u0301").Object)
	assert.Equal(t, Field[bool]{false, Authoritative}, r.Exists)
	assert.Equal(t, Field[string]{h.dir + "/keys/missing/\u00e9", Supporting}, r.UnicodePath)
	assert.Equal(t, h.dir+"/keys", r.ParentPath.Value)
	assert.Zero(t, r.Inode, "what is unavailable has no label")
	assert.Zero(t, r.CanonicalBytes)
	assert.Equal(t, []byte("/\xff"), identify(resolve.Known("/\xff", st)).CanonicalBytes.Value)
}
