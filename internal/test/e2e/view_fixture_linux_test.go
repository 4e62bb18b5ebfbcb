package e2e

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
	fast   = "--fast"
	noView = "--no-view"
)

// isAllInView repeats tests of the default mode under --fast, on a host that allows the mount view.
var isAllInView = os.Getenv("CONTAIN_TEST_VIEW") != ""

// hostHasView says which floor --fast has here.
var hostHasView = sync.OnceValue(func() bool {
	plan, _ := exec.Command(containPath, fast, "--dry-run", "--json").Output()
	return strings.Contains(string(plan), `"view"`)
})

func newViewFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.needNamespaces()
	f.need(hostHasView(), "the mount view")
	return f
}

// inView is parent under --fast. Its runs fail if they get no view.
func (f *fixture) inView(flags ...string) runner {
	r := f.parent(append([]string{fast}, flags...)...)
	r.needsView = true
	return r
}

// stranger is a user with no files and no name. It is not the id that a user namespace shows for everyone else.
const stranger = 4242

// asStranger gives the fixture to that user, and runs as it where anyone may open /dev/fuse.
func (r runner) asStranger(others ...[]any) runner {
	f := r.f
	f.outside().run("chown", "-R", "--from=0", fmt.Sprint(stranger, ":", stranger), f.root).succeeds()
	require.NoError(f.t, os.Chmod(f.root+"/logs", 0o777))
	nodes := f.mkdir(f.root + "/nodes")
	return r.with(func(*exec.Cmd) {
		f.outside().run("chown", "-R", fmt.Sprint(stranger), f.root+"/logs").succeeds()
	}).mounting(append(append([][]any{
		mount("none", nodes, "tmpfs", 0),
		call(unix.SYS_MKNODAT, unix.AT_FDCWD, "str:"+nodes+"/fuse", unix.S_IFCHR, unix.Mkdev(10, 229)),
		{"chmod", nodes + "/fuse", 0o666},
		mount(nodes+"/fuse", "/dev/fuse", "", unix.MS_BIND),
	}, others...), []any{"become", stranger})...)
}
