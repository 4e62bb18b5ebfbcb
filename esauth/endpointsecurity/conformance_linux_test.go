package endpointsecurity

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/macos/libes"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/internal/test/conformance"
	"github.com/contain/contain/internal/test/jobtest"
)

// The seccomp source runs the same vectors, in internal/test/e2e.
func TestConformanceVectors(t *testing.T) {
	vectors, err := conformance.Load()
	require.NoError(t, err)
	require.NotEmpty(t, vectors)
	for _, v := range vectors {
		t.Run(v.Name, func(t *testing.T) {
			f := newFixture(t, system{})
			v, err := v.Plant(f.path("tree"))
			require.NoError(t, err)
			specs := append(v.Grant, "fs:ro:"+f.path("bin/command"))
			facets := []job.Facets{{Specs: specs}}
			rooms := jobtest.Rooms{&guard.Settings{Rules: v.Guards}}
			command := f.start(&job.Request{SearchPath: job.Text(v.SearchPath), Facets: facets, Rooms: rooms})

			got := f.deliver(f.messageFor(v, command))

			r := f.decision()
			assert.Equal(t, v.Decision, r.Policy.Decision, r.Policy.Reason)
			assert.Equal(t, v.Operation(), r.Observation.Operation)
			assert.Equal(t, v.Object, r.Observation.Resource.CanonicalPath.Value)
			assert.Equal(t, v.Destination, r.Observation.Destination.CanonicalPath.Value)
			assert.Equal(t, map[esauth.Decision]answer{esauth.Allow: allowed, esauth.Deny: denied}[v.Decision], got)
			assert.Equal(t, map[answer]esauth.Enforcement{allowed: passed, denied: blocked}[got], r.Enforcement)
		})
	}
}

// messageFor plays the kernel, which resolves paths and "#!" lines before it asks.
func (f *fixture) messageFor(v conformance.Vector, actor proc) message {
	m := message{actor: actor, files: []string{v.Object}, kind: map[string]libes.EventType{
		"list": libes.AuthReaddir, "chdir": libes.AuthChdir, "getattr": libes.AuthGetAttrList,
		"readlink": libes.AuthReadlink,
		"truncate": libes.AuthTruncate, "create": libes.AuthCreate, "mkdir": libes.AuthCreate,
		"bind":   libes.AuthUIPCBind,
		"unlink": libes.AuthUnlink, "rename": libes.AuthRename, "link": libes.AuthLink, "chmod": libes.AuthSetMode,
		"chown": libes.AuthSetOwner, "utimes": libes.AuthUtimes, "connect": libes.AuthUIPCConnect,
	}[v.Action]}
	switch v.Action {
	case "read":
		return f.openOf(actor, v.Object, fRead)
	case "write":
		return f.openOf(actor, v.Object, fWrite|fTruncate)
	case "pty":
		return f.openOf(actor, v.Object, fRead|fWrite)
	case "create", "mkdir", "bind":
		m.files[0], m.name = filepath.Dir(v.Object), filepath.Base(v.Object)
	case "rename", "link":
		m.files = append(m.files, v.Destination)
		if _, err := os.Lstat(v.Destination); err != nil {
			m.files[1], m.name = filepath.Dir(v.Destination), filepath.Base(v.Destination)
		}
	case "exec":
		text, err := os.ReadFile(v.Object)
		require.NoError(f.t, err)
		if interpreter, isScript := strings.CutPrefix(strings.TrimSpace(string(text)), "#!"); isScript {
			return f.execOf(actor, interpreter, v.Object, slices.Concat([]string{interpreter, v.Path}, v.Argv[1:])...)
		}
		return f.execOf(actor, v.Object, "", v.Argv...)
	}
	return m
}

func TestHereDocumentsAndTheListOfDevicesAreLeftToSeatbelt(t *testing.T) {
	for _, specs := range [][]string{nil, {"pty:on"}} {
		t.Run(fmt.Sprint(specs), func(t *testing.T) {
			f := newFixture(t, system{})
			command := f.start(f.request(specs...))
			create := func(name string) answer {
				dir := []string{"/private/var/tmp"}
				return f.deliver(message{actor: command, kind: libes.AuthCreate, files: dir, name: name})
			}
			assert.Equal(t, []answer{allowed, denied}, []answer{create("sh-thd-12"), create("other")})
			listDevices := message{actor: command, kind: libes.AuthReaddir, files: []string{"/dev"}}
			assert.Equal(t, specs != nil, f.deliver(listDevices) == allowed)
		})
	}
}
