package harness

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	Fast   = "--fast"
	NoView = "--no-view"
)

// isAllInView repeats tests of the default mode under --fast, on a host that allows the mount view.
var isAllInView = os.Getenv("CONTAIN_TEST_VIEW") != ""

// HostHasView reports whether --fast gets the mount view on this host.
var HostHasView = sync.OnceValue(func() bool {
	plan, _ := exec.Command(ContainPath, Fast, "--dry-run", "--json").Output()
	return strings.Contains(string(plan), `"view"`)
})

func NewViewFixture(t *testing.T) *Fixture {
	t.Helper()
	f := NewFixture(t)
	f.NeedNamespaces()
	f.Need(HostHasView(), "the mount view")
	return f
}

// InView is Parent under --fast. A run fails if it gets no mount view.
func (f *Fixture) InView(flags ...string) Runner {
	r := f.Parent(append([]string{Fast}, flags...)...)
	r.needsView = true
	return r
}

// UnknownUser is the id of a user with no files and no name. It differs from the overflow id, which a user namespace
// shows for unmapped users.
const UnknownUser = 4242

// AsUnknownUser gives the fixture's files to UnknownUser, and runs the command as that user in a mount namespace where
// anyone may open /dev/fuse.
func (r Runner) AsUnknownUser(others ...[]any) Runner {
	f := r.F
	f.Outside().Run("chown", "-R", "--from=0", fmt.Sprint(UnknownUser, ":", UnknownUser), f.Root).Succeeds()
	require.NoError(f.T, os.Chmod(f.Root+"/logs", 0o777))
	nodes := f.Mkdir(f.Root + "/nodes")
	return r.With(func(*exec.Cmd) {
		f.Outside().Run("chown", "-R", fmt.Sprint(UnknownUser), f.Root+"/logs").Succeeds()
	}).Mounting(append(append([][]any{
		Mount("none", nodes, "tmpfs", 0),
		Call(unix.SYS_MKNODAT, unix.AT_FDCWD, "str:"+nodes+"/fuse", unix.S_IFCHR, unix.Mkdev(10, 229)),
		{"chmod", nodes + "/fuse", 0o666},
		Mount(nodes+"/fuse", "/dev/fuse", "", unix.MS_BIND),
	}, others...), []any{"become", UnknownUser})...)
}
