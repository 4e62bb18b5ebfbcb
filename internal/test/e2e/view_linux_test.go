package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestViewExplainsADeniedReadWithItsWholePath(t *testing.T) {
	f := newViewFixture(t)
	deep := f.write(f.decoy+"/a/b/c", secretText)
	link := f.symlink(deep, "link")
	unchanged := f.guard(f.decoy)
	for _, try := range []struct {
		operation, path string
		step            []any
	}{
		{"read", deep, []any{"read", deep}},
		{"read", deep, []any{"read", link}},
		{"read", deep, []any{"read", "../../../decoy/a/b/c"}},
		{"metadataRead", deep, []any{"stat", deep}},
		{"metadataRead", deep, []any{"lstat", deep}},
		{"directoryEnumerate", f.decoy + "/a", []any{"list", f.decoy + "/a"}},
		{"open", deep, []any{"open", deep, unix.O_PATH}},
	} {
		r := f.inView().probe(try.step...).answers("ENOENT")
		denial := r.blocked(try.operation, try.path)
		assert.Equal(t, "view", denial.Enforcement.By)
		assert.NotEmpty(t, denial.Process)
		f.inView(f.pasted(r, try.operation)...).probe(try.step...).succeeds()
	}
	f.inView().probe("list", f.home).answers("EACCES").blocked("directoryEnumerate", f.home)
	assert.Empty(t, f.inView().probe("read", f.decoy+"/absent").answers("ENOENT").stderr)
	f.inView("--fail-on-blocked", "-q").probe("attempt", "read", deep).exits(123)
	unchanged()
}

func TestViewIsSaidToBeThereOrWhyNot(t *testing.T) {
	f := newViewFixture(t)
	assert.Regexp(t, `view mounted`, f.contain(fast).dryRun())
	assert.Contains(t, f.subcommand("doctor").succeeds().stdout, "ok    the mount view")
	for cause, r := range map[string]runner{
		"turned off": f.contain(fast, noView), "/dev/pts": f.contain(fast, ro("/")), "namespace|CAP_SYS_ADMIN": f.contain(fast).on("docker"),
	} {
		assert.Regexp(t, `no-view \(.*(`+cause+`)`, r.dryRun())
	}
	assert.Regexp(t, "no mount view.*(namespace|CAP_SYS_ADMIN)", f.outside().on("docker").run(containPath, "doctor").succeeds().stdout)

	// Without it the kernel still refuses the read.
	r := f.contain(fast, "--fail-on-blocked").on("docker").probe("read", f.secret).answers("EACCES")
	assert.Contains(t, r.stderr, "may go unseen")
}

func TestViewClosesTheRaceForMetadata(t *testing.T) {
	f := newViewFixture(t)
	granted, decoy := f.write("file", "granted"), f.write(f.home+"/Projects/apq/file", secretText)
	race := func(r runner, rounds int) (leaked, found, refused int) {
		_, err := fmt.Sscanf(r.patient().probe("race-stat", granted, decoy, rounds).value(), "leaked=%d stat=%d/%d", &leaked, &found, &refused)
		require.NoError(t, err)
		return leaked, found, refused
	}
	// With --hide, the supervisor is asked first, and then the kernel reads the path again.
	for _, flags := range [][]string{nil, {"--hide=absent"}} {
		untilRaced(t, "stats that succeed and fail", func() bool {
			leaked, found, refused := race(f.inView(flags...).unaudited(), raceRounds(100_000))
			assert.Zero(t, leaked)
			return found > 0 && refused > 0
		})
	}
	untilRaced(t, "the decoy's size with no sandbox", func() bool {
		leaked, _, _ := race(f.outside(), 100_000)
		return leaked > 0
	})
}

func TestViewGivesNoCapabilityAndNoNamespace(t *testing.T) {
	f := newViewFixture(t)
	for _, field := range []string{"CapEff", "CapPrm", "CapAmb", "NoNewPrivs"} {
		f.inView().probe("status", field).prints(f.parent().probe("status", field).stdout)
	}
	for _, step := range [][]any{
		call(unix.SYS_UNSHARE, unix.CLONE_NEWUSER), call(unix.SYS_UNSHARE, unix.CLONE_NEWNS), call(unix.SYS_CHROOT, "str:."),
		call(unix.SYS_UMOUNT2, "str:"+f.project, unix.MNT_DETACH), mount("none", f.project, "tmpfs", 0),
	} {
		f.inView().probe(step...).answers("EPERM")
	}
	f.inView().probe("stat", "/../../.."+f.secret).answers("ENOENT")

	// These two have the host's root.
	d := f.inView().drive()
	for _, pid := range []int{d.pid(), f.childNamed(d.pid(), "(keeper)")} {
		assert.Equal(t, "EACCES", d.does("$P stat /proc/%d/root%s", pid, f.secret))
	}
	d.wait()
}

func TestViewIsNotLeftByAnInheritedDirectory(t *testing.T) {
	f := newViewFixture(t)
	dir, err := os.Open(f.mkdir(f.decoy + "/given"))
	require.NoError(t, err)
	defer dir.Close()
	given := func(cmd *exec.Cmd) { cmd.ExtraFiles = []*os.File{dir} }
	f.inView("--keep-fd=3", ro(dir.Name())).with(given).probe("stat", "/dev/fd/3/../secret").answers("ENOENT")
	f.inView("--keep-fd=3", ro(f.decoy)).with(given).probe("stat", "/dev/fd/3/../secret").succeeds()
}

func TestViewRenamesAndLinksBetweenGrantedTrees(t *testing.T) {
	f := newViewFixture(t)
	other := f.mkdir("../other")
	f.write("dir/inner", "text")
	c := f.inView(rw(other))
	c.probe(steps([]any{"open", "file", unix.O_CREAT | unix.O_RDWR}, []any{"rename", "file", other + "/file"},
		call(unix.SYS_FCHMOD, "@1", 0o600), []any{"link", other + "/file", "back"}, []any{"stat", "back"})...).answers("ok 100600")
	c.probe("chdir", "dir", "then", "rename", f.path("dir"), other+"/dir", "then", "chmod", "inner", 0o600).answers("ok")
	assert.Equal(t, "text", f.read(other+"/dir/inner"))
	f.inView(ro(other)).probe("rename", "back", other+"/refused").answers("EACCES").blocked("rename", "")
	assert.FileExists(t, f.path("back"))
}

func TestViewNamesATemporaryFile(t *testing.T) {
	f := newViewFixture(t)
	for i, flags := range [][]string{nil, {journalled}, {guardProfile}} {
		for _, dir := range []string{f.project, f.decoy, "/dev/shm"} {
			name := fmt.Sprint(dir, "/named", i)
			link := call(unix.SYS_LINKAT, unix.AT_FDCWD, "str:/proc/self/fd/99", unix.AT_FDCWD, "str:"+name, unix.AT_SYMLINK_FOLLOW)
			f.inView(append(flags, private(f.decoy))...).
				probe(steps([]any{"open", dir, unix.O_TMPFILE | unix.O_RDWR}, call(unix.SYS_DUP3, "@1", 99, 0), link, []any{"lstat", name})...).succeeds()
		}
	}
}

func TestViewFollowsAGrantedFileThatIsReplaced(t *testing.T) {
	f := newViewFixture(t)
	shared, err := os.CreateTemp("/dev/shm", "e2e")
	require.NoError(t, err)
	shared.Close()
	defer os.Remove(shared.Name())
	for file, flags := range map[string][]string{f.decoy + "/plain": nil, f.decoy + "/shown": {private(f.decoy)}, shared.Name(): nil} {
		d := f.inView(append(flags, rw(f.write(file, "old")))...).drive()
		assert.Equal(t, "ok old", d.does("$P read %s", file))

		require.NoError(t, os.Rename(file, file+".away"))
		assert.Equal(t, "ENOENT", d.does("$P read %s", file))
		require.NoError(t, os.Rename(file+".away", file))
		assert.Equal(t, "ok\nok older", d.does("$P append %[1]s er then read %[1]s", file))

		require.NoError(t, os.Rename(f.write(file+".new", "new"), file))
		assert.Equal(t, "ok\nok newer", d.does("$P append %[1]s er then read %[1]s", file))
		d.wait()
		assert.Equal(t, "newer", f.read(file))
	}
}

func TestViewChangesNothingInAGrantedDirectoryThatIsReplaced(t *testing.T) {
	f := newViewFixture(t)
	granted := f.root + "/granted"
	f.write(granted+"/file", "text")
	d := f.inView(rw(granted)).drive()
	assert.Equal(t, "ok", d.does("$P append %s/file s", granted))
	require.NoError(t, os.Rename(granted, f.root+"/moved"))
	f.write(granted+"/file", secretText)
	defer f.guard(granted)()
	defer f.guard(f.root + "/moved")()
	assert.NotContains(t, d.does("$P read %s/file", granted), secretText)
	assert.Equal(t, "EACCES", d.does("$P append %s/file s", granted))
	d.wait()
}

func TestViewKeepsContainsOwnFilesUnreadable(t *testing.T) {
	f := newViewFixture(t)
	f.write("file", secretText)
	f.contain(journalled).probe("unlink", "file").answers("ok")
	saved := f.journals()[0] + "/files/1"
	require.Equal(t, secretText, f.read(saved))
	f.inView(ro(f.home)).probe("read", saved).answers("ENOENT")
	f.inView(ro(f.home)).probe("read", f.write(f.home+"/.local/state/other", "text")).answers("ok text")
}

func TestViewLeavesNothingWhenItsSupervisorIsStoppedOrKilled(t *testing.T) {
	f := newViewFixture(t)
	for _, sig := range []unix.Signal{unix.SIGSTOP, unix.SIGKILL} {
		for range 1 + raceRounds(10) {
			// Each stat waits for the supervisor, so the signal often finds it with a request in hand.
			p := f.inView().unaudited().start("/bin/sh", "-c", `"$0" join "$2" then getpid then race-stat "$1/app" "$1/apq" 1000000000`, probePath, f.home+"/Projects", f.tag())
			caller, keeper := p.printedPID(), f.childNamed(p.pid(), "(keeper)")
			require.NoError(t, unix.Kill(p.pid(), sig))
			if sig == unix.SIGSTOP {
				require.NoError(t, unix.Kill(caller, unix.SIGKILL))
				f.eventually("the caller has died", func() bool {
					return !strings.Contains(strings.Join(threadFiles(caller, "stat"), ""), ") D ") && !isAlive(caller)
				})
				require.NoError(t, unix.Kill(p.pid(), unix.SIGCONT))
			}
			p.wait()
			f.eventually("nothing remains", func() bool { return !isAlive(keeper) && len(f.tagged())+len(f.temporaries()) == 0 })
			assert.NotContains(t, f.read("/proc/self/mountinfo"), "fuse contain")
		}
	}
}

// isAlive reports whether a process has a thread that is not a zombie.
func isAlive(pid int) bool {
	for _, state := range threadFiles(pid, "stat") {
		if state != "" && !strings.Contains(state, ") Z ") {
			return true
		}
	}
	return false
}
