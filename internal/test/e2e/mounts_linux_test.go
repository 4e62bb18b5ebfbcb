package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Tests with AsRoot in their name mount filesystems or own files as others. Unprivileged runs in CI leave them out.

func newRootFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.needNamespaces()
	f.need(os.Getuid() == 0, "root")
	f.need(f.outside().mounting().probe("getpid").status == 0, "mount namespaces")
	return f
}

func mount(source, target, kind string, flags int) []any {
	return call(unix.SYS_MOUNT, "str:"+source, "str:"+target, "str:"+kind, flags, 0)
}

// mounting takes some steps in a mount namespace of its own, and then starts the process.
func (r runner) mounting(each ...[]any) runner {
	return r.with(func(cmd *exec.Cmd) {
		prepare := steps(steps(call(unix.SYS_UNSHARE, unix.CLONE_NEWNS), mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE)), each...)
		cmd.Path, cmd.Args = probePath, slices.Concat([]string{probePath}, probeWords(prepare), []string{"then", "exec"}, cmd.Args)
	})
}

func TestAsRootPerformedCallsHeedNosymfollow(t *testing.T) {
	f := newRootFixture(t)
	for flags, want := range map[int]string{0: "ok", unix.MS_NOSYMFOLLOW: "ELOOP"} {
		for _, r := range []runner{f.outside(), f.contain()} {
			r = r.mounting(mount("none", "/dev/shm", "tmpfs", flags), mount("none", f.mkdir("mounted"), "tmpfs", flags))
			r.probe("symlink", "file", "/dev/shm/link", "then", "create", "/dev/shm/link", "text").answers(want)
			r.probe("create", "mounted/file", "", "then", "symlink", "file", "mounted/link", "then", "chmod", "mounted/link", 0o600).answers(want)
		}
	}
}

// The emulated kernels turn these settings on, as distributions do.
func TestAsRootPerformedCallsHeedProtectedSettings(t *testing.T) {
	f := newRootFixture(t)
	dir := "/dev/shm/" + filepath.Base(f.root)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	giveAway := func(name string) []any {
		return call(unix.SYS_FCHOWNAT, unix.AT_FDCWD, "str:"+dir+name, 4242, 4242, unix.AT_SYMLINK_NOFOLLOW)
	}
	for _, mode := range []int{0o1777, 0o1775, 0o1755, 0o777} {
		prepare := steps([]any{"mkdir", dir}, []any{"chmod", dir, mode}, []any{"create", dir + "/file", ""}, []any{"mkfifo", dir + "/fifo"},
			[]any{"symlink", ".", dir + "/link"}, giveAway("/file"), giveAway("/fifo"), giveAway("/link"))
		for _, try := range []struct {
			setting string
			step    []any
		}{
			{"regular", []any{"open", dir + "/file", unix.O_CREAT | unix.O_RDWR}},
			{"fifos", []any{"open", dir + "/fifo", unix.O_CREAT | unix.O_RDWR}},
			{"symlinks", []any{"list", dir + "/link"}},
			{"symlinks", []any{"chmod", dir + "/link", mode}},
			{"", []any{"open", dir + "/link/file", unix.O_RDWR}},
		} {
			outcome := func(r runner) string { return strings.Fields(r.probe(steps(prepare, try.step)...).answer())[0] }
			outside := outcome(f.outside())
			require.NoError(t, os.RemoveAll(dir))
			assert.Equal(t, outside, outcome(f.contain()), "%o %v", mode, try.step)
			if mode == 0o1777 && try.setting != "" && f.read("/proc/sys/fs/protected_"+try.setting) != "0\n" {
				assert.Equal(t, "EACCES", outside, "%v", try.step)
			}
		}
	}
}

func TestAsRootGrantOfAnAutomountPointHolds(t *testing.T) {
	f := newRootFixture(t)
	debug := f.mkdir(f.root + "/debug")
	mounted := mount("none", debug, "debugfs", 0) // which mounts its tracing directory when that is entered
	f.need(f.outside().mounting(mounted).probe("stat", debug+"/tracing/README").status == 0, "an automount point in debugfs")
	f.contain(ro(debug+"/tracing")).mounting(mounted).probe("open", debug+"/tracing/README", unix.O_RDONLY).succeeds()
	f.contain().mounting(mounted).probe("open", debug+"/tracing/README", unix.O_RDONLY).answers("ENOENT")
}

// An automounter unmounts what nobody uses, and the kernel's rules go with the mount.
func TestAsRootGrantKeepsItsMountInUse(t *testing.T) {
	f := newRootFixture(t)
	point := f.mkdir(f.root + "/point")
	r := f.outside().mounting(mount("none", point, "tmpfs", 0)).sh(`
		mkfifo go
		"$1" -q -g "fs:ro:$3" -- "$2" wait <go | {
			exec 3>go
			read -r _
			"$2" syscall "$4" "str:$3" 0
		}
		"$2" syscall "$4" "str:$3" 0`, containPath, probePath, point, fmt.Sprint(unix.SYS_UMOUNT2))
	assert.True(t, strings.HasSuffix(r.stdout, "EBUSY\nok 0\n"), "%v", r)
}

func TestToolsAsRootDoctorFindsAFilesystemThatLosesRules(t *testing.T) {
	f := newRootFixture(t)
	const trial = "the kernel admits what is granted in the working directory"
	assert.Contains(t, f.subcommand("doctor").succeeds().stdout, "ok    "+trial)

	shared := f.mkdir(f.root + "/shared")
	r := f.outside().mounting().probe("mount-forgetful", shared, "then", "spawn", "/bin/sh", "-c", `cd "$1/app" && exec "$2" doctor`, "sh", shared, containPath)
	assert.Contains(t, r.stdout, "FAIL  "+trial+": the grant allows "+shared+"/app, but the kernel refuses it", "%v", r)
}

const nameModule = `
#include <netdb.h>
#include <nss.h>
#include <string.h>
#include <unistd.h>
enum nss_status _nss_hesiod_gethostbyname2_r(const char *name, int family, struct hostent *host, char *buffer, size_t size, int *error, int *why) {
	static char address[] = {127, 0, 0, 1}, *addresses[] = {address, 0};
	if (family != AF_INET || strcmp(name, "served.test") != 0) {
		*why = HOST_NOT_FOUND;
		return NSS_STATUS_NOTFOUND;
	}
	usleep(300000);
	*host = (struct hostent){"served.test", addresses + 1, AF_INET, 4, addresses};
	return NSS_STATUS_SUCCESS;
}`

func TestToolsAsRootNameIsResolvedByTheHostsModules(t *testing.T) {
	f := newRootFixture(t)
	f.needTools("gcc", "/usr/bin/getent")
	// The test's module takes the place of one that comes with the C library.
	spare, _ := filepath.Glob("/usr/lib/*/libnss_hesiod.so.2")
	f.need(len(spare) > 0, "libnss_hesiod")
	f.outside().run("gcc", "-shared", "-fPIC", "-o", "module.so", f.write("module.c", nameModule)).succeeds()
	mounts := [][]any{mount(f.write("nsswitch.conf", "hosts: hesiod\n"), "/etc/nsswitch.conf", "", unix.MS_BIND)}
	for _, file := range spare {
		mounts = append(mounts, mount(f.path("module.so"), file, "", unix.MS_BIND))
	}
	_, port, _ := strings.Cut(netFixture{fixture: f}.greeter("tcp", "127.0.0.1:0", "hello").address, ":")
	for host, want := range map[string]string{"served.test": "ok hello", "unserved.test": "EHOSTUNREACH"} {
		f.contain(mayConnect(host)).mounting(mounts...).probe("fetch", host+":"+port).answers(want)
	}
	// Each alarm restarts the connect, sooner than the module answers.
	f.contain(mayConnect("served.test")).mounting(mounts...).probe("lookup", "served.test", port, "then", "alarms", "then", "greeting", "@1").answers("ok hello")
}
