package files

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestAsRootPerformedCallsHeedNosymfollow(t *testing.T) {
	f := NewRootFixture(t)
	for flags, want := range map[int]string{0: "ok", unix.MS_NOSYMFOLLOW: "ELOOP"} {
		for _, r := range []Runner{f.Outside(), f.Contain()} {
			r = r.Mounting(Mount("none", "/dev/shm", "tmpfs", flags), Mount("none", f.Mkdir("mounted"), "tmpfs", flags))
			r.Probe("symlink", "file", "/dev/shm/link", "then", "create", "/dev/shm/link", "text").Answers(want)
			r.Probe("create", "mounted/file", "", "then", "symlink", "file", "mounted/link",
				"then", "chmod", "mounted/link", 0o600).Answers(want)
		}
	}
}

// The emulated kernels turn these settings on, as distributions do.
func TestAsRootPerformedCallsHeedProtectedSettings(t *testing.T) {
	f := NewRootFixture(t)
	dir := "/dev/shm/" + filepath.Base(f.Root)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	giveAway := func(name string) []any {
		return Call(unix.SYS_FCHOWNAT, unix.AT_FDCWD, "str:"+dir+name, 4242, 4242, unix.AT_SYMLINK_NOFOLLOW)
	}
	for _, mode := range []int{0o1777, 0o1775, 0o1755, 0o777} {
		prepare := Steps([]any{"mkdir", dir}, []any{"chmod", dir, mode}, []any{"create", dir + "/file", ""},
			[]any{"mkfifo", dir + "/fifo"},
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
			outcome := func(r Runner) string { return strings.Fields(r.Probe(Steps(prepare, try.step)...).Answer())[0] }
			outside := outcome(f.Outside())
			require.NoError(t, os.RemoveAll(dir))
			assert.Equal(t, outside, outcome(f.Contain()), "%o %v", mode, try.step)
			if mode == 0o1777 && try.setting != "" && f.Read("/proc/sys/fs/protected_"+try.setting) != "0\n" {
				assert.Equal(t, "EACCES", outside, "%v", try.step)
			}
		}
	}
}

func TestAsRootGrantOfAnAutomountPointHolds(t *testing.T) {
	f := NewRootFixture(t)
	debug := f.Mkdir(f.Root + "/debug")
	mounted := Mount("none", debug, "debugfs", 0) // which mounts its tracing directory when that is entered
	f.Need(f.Outside().Mounting(mounted).Probe("stat", debug+"/tracing/README").Status == 0,
		"an automount point in debugfs")
	f.Contain(RO(debug+"/tracing")).Mounting(mounted).Probe("open", debug+"/tracing/README", unix.O_RDONLY).Succeeds()
	f.Contain().Mounting(mounted).Probe("open", debug+"/tracing/README", unix.O_RDONLY).Answers("ENOENT")
}

// An automounter unmounts what nobody uses, and the kernel's rules go with the mount.
func TestAsRootGrantKeepsItsMountInUse(t *testing.T) {
	f := NewRootFixture(t)
	point := f.Mkdir(f.Root + "/point")
	r := f.Outside().Mounting(Mount("none", point, "tmpfs", 0)).Sh(`
		mkfifo go
		"$1" -q -g "fs:ro:$3" -- "$2" wait <go | {
			exec 3>go
			read -r _
			"$2" syscall "$4" "str:$3" 0
		}
		"$2" syscall "$4" "str:$3" 0`, ContainPath, ProbePath, point, fmt.Sprint(unix.SYS_UMOUNT2))
	assert.True(t, strings.HasSuffix(r.Stdout, "EBUSY\nok 0\n"), "%v", r)
}

func TestToolsAsRootDoctorFindsAFilesystemThatLosesRules(t *testing.T) {
	f := NewRootFixture(t)
	const trial = "the kernel admits what is granted in the working directory"
	assert.Contains(t, f.Subcommand("doctor").Succeeds().Stdout, "ok    "+trial)

	shared := f.Mkdir(f.Root + "/shared")
	r := f.Outside().Mounting().Probe("mount-forgetful", shared,
		"then", "spawn", "/bin/sh", "-c", `cd "$1/app" && exec "$2" doctor`, "sh", shared, ContainPath)
	assert.Contains(t, r.Stdout, "FAIL  "+trial+": the grant allows "+shared+"/app, but the kernel refuses it", "%v", r)
}

const nameModule = `
#include <netdb.h>
#include <nss.h>
#include <string.h>
#include <unistd.h>
enum nss_status _nss_hesiod_gethostbyname2_r(const char *name, int family, struct hostent *host, char *buffer, ` +
	`size_t size, int *error, int *why) {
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
	f := NewRootFixture(t)
	f.NeedTools("gcc", "/usr/bin/getent")
	// The test's module takes the place of one that comes with the C library.
	spare, _ := filepath.Glob("/usr/lib/*/libnss_hesiod.so.2")
	f.Need(len(spare) > 0, "libnss_hesiod")
	f.Outside().Run("gcc", "-shared", "-fPIC", "-o", "module.so", f.Write("module.c", nameModule)).Succeeds()
	mounts := [][]any{Mount(f.Write("nsswitch.conf", "hosts: hesiod\n"), "/etc/nsswitch.conf", "", unix.MS_BIND)}
	for _, file := range spare {
		mounts = append(mounts, Mount(f.Path("module.so"), file, "", unix.MS_BIND))
	}
	_, port, _ := strings.Cut(NetFixture{Fixture: f}.Greeter("tcp", "127.0.0.1:0", "hello").Address, ":")
	for host, want := range map[string]string{"served.test": "ok hello", "unserved.test": "EHOSTUNREACH"} {
		f.Contain(MayConnect(host)).Mounting(mounts...).Probe("fetch", host+":"+port).Answers(want)
	}
	// Each alarm restarts the connect, sooner than the module answers.
	f.Contain(MayConnect("served.test")).Mounting(mounts...).
		Probe("lookup", "served.test", port, "then", "alarms", "then", "greeting", "@1").Answers("ok hello")
}
