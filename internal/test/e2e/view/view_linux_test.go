package view

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestViewExplainsADeniedReadWithItsWholePath(t *testing.T) {
	f := NewViewFixture(t)
	deep := f.Write(f.Decoy+"/a/b/c", SecretText)
	link := f.Symlink(deep, "link")
	unchanged := f.ExpectUnchanged(f.Decoy)
	for _, try := range []struct {
		operation, path string
		step            []any
	}{
		{"read", deep, []any{"read", deep}},
		{"read", deep, []any{"read", link}},
		{"read", deep, []any{"read", "../../../decoy/a/b/c"}},
		{"metadataRead", deep, []any{"stat", deep}},
		{"metadataRead", deep, []any{"lstat", deep}},
		{"directoryEnumerate", f.Decoy + "/a", []any{"list", f.Decoy + "/a"}},
		{"open", deep, []any{"open", deep, unix.O_PATH}},
	} {
		r := f.InView().Probe(try.step...).Answers("ENOENT")
		denial := r.Blocked(try.operation, try.path)
		assert.Equal(t, "view", denial.Enforcement.By)
		assert.NotEmpty(t, denial.Process)
		f.InView(f.FlagsSuggestedFor(r, try.operation)...).Probe(try.step...).Succeeds()
	}
	f.InView().Probe("list", f.Home).Answers("EACCES").Blocked("directoryEnumerate", f.Home)
	assert.Empty(t, f.InView().Probe("read", f.Decoy+"/absent").Answers("ENOENT").Stderr)
	f.InView("--fail-on-blocked", "-q").Probe("attempt", "read", deep).Exits(123)
	unchanged()
}

func TestViewIsSaidToBeThereOrWhyNot(t *testing.T) {
	f := NewViewFixture(t)
	assert.Regexp(t, `view mounted`, f.Contain(Fast).DryRun())
	assert.Contains(t, f.Subcommand("doctor").Succeeds().Stdout, "ok    the mount view")
	for cause, r := range map[string]Runner{
		"turned off": f.Contain(Fast, NoView), "/dev/pts": f.Contain(Fast, RO("/")),
		"namespace|CAP_SYS_ADMIN": f.Contain(Fast).OnHost("docker"),
	} {
		assert.Regexp(t, `no-view \(.*(`+cause+`)`, r.DryRun())
	}
	assert.Regexp(t, "no mount view.*(namespace|CAP_SYS_ADMIN)", f.Outside().OnHost("docker").
		Run(ContainPath, "doctor").Succeeds().Stdout)

	// Without it the kernel still refuses the read.
	r := f.Contain(Fast, "--fail-on-blocked").OnHost("docker").Probe("read", f.Secret).Answers("EACCES")
	assert.Contains(t, r.Stderr, "may go unseen")
}

func TestViewClosesTheRaceForMetadata(t *testing.T) {
	f := NewViewFixture(t)
	granted, decoy := f.Write("file", "granted"), f.Write(f.Home+"/Projects/apq/file", SecretText)
	race := func(r Runner, rounds int) (leaked, found, refused int) {
		_, err := fmt.Sscanf(r.Slow().Probe("race-stat", granted, decoy, rounds).Value(), "leaked=%d stat=%d/%d",
			&leaked, &found, &refused)
		require.NoError(t, err)
		return leaked, found, refused
	}
	// With --hide, the supervisor is asked first, and then the kernel reads the path again.
	for _, flags := range [][]string{nil, {"--hide=absent"}} {
		UntilRaced(t, "stats that succeed and fail", func() bool {
			leaked, found, refused := race(f.InView(flags...).Unaudited(), RaceRounds(100_000))
			assert.Zero(t, leaked)
			return found > 0 && refused > 0
		})
	}
	UntilRaced(t, "the decoy's size with no sandbox", func() bool {
		leaked, _, _ := race(f.Outside(), 100_000)
		return leaked > 0
	})
}

func TestViewGivesNoCapabilityAndNoNamespace(t *testing.T) {
	f := NewViewFixture(t)
	for _, field := range []string{"CapEff", "CapPrm", "CapAmb", "NoNewPrivs"} {
		f.InView().Probe("status", field).Prints(f.Parent().Probe("status", field).Stdout)
	}
	for _, step := range [][]any{
		Call(unix.SYS_UNSHARE, unix.CLONE_NEWUSER), Call(unix.SYS_UNSHARE, unix.CLONE_NEWNS),
		Call(unix.SYS_CHROOT, "str:."),
		Call(unix.SYS_UMOUNT2, "str:"+f.Project, unix.MNT_DETACH), Mount("none", f.Project, "tmpfs", 0),
	} {
		f.InView().Probe(step...).Answers("EPERM")
	}
	f.InView().Probe("stat", "/../../.."+f.Secret).Answers("ENOENT")

	// These two have the host's root.
	d := f.InView().StartShell()
	for _, pid := range []int{d.PID(), f.ChildNamed(d.PID(), "(keeper)")} {
		assert.Equal(t, "EACCES", d.Does("$P stat /proc/%d/root%s", pid, f.Secret))
	}
	d.Wait()
}

func TestViewIsNotLeftByAnInheritedDirectory(t *testing.T) {
	f := NewViewFixture(t)
	dir, err := os.Open(f.Mkdir(f.Decoy + "/given"))
	require.NoError(t, err)
	defer dir.Close()
	given := func(cmd *exec.Cmd) { cmd.ExtraFiles = []*os.File{dir} }
	f.InView("--keep-fd=3", RO(dir.Name())).With(given).Probe("stat", "/dev/fd/3/../secret").Answers("ENOENT")
	f.InView("--keep-fd=3", RO(f.Decoy)).With(given).Probe("stat", "/dev/fd/3/../secret").Succeeds()
}

func TestViewRenamesAndLinksBetweenGrantedTrees(t *testing.T) {
	f := NewViewFixture(t)
	other := f.Mkdir("../other")
	f.Write("dir/inner", "text")
	c := f.InView(RW(other))
	c.Probe(Steps([]any{"open", "file", unix.O_CREAT | unix.O_RDWR}, []any{"rename", "file", other + "/file"},
		Call(unix.SYS_FCHMOD, "@1", 0o600), []any{"link", other + "/file", "back"},
		[]any{"stat", "back"})...).Answers("ok 100600")
	c.Probe("chdir", "dir", "then", "rename", f.Path("dir"), other+"/dir", "then", "chmod", "inner", 0o600).
		Answers("ok")
	assert.Equal(t, "text", f.Read(other+"/dir/inner"))
	f.InView(RO(other)).Probe("rename", "back", other+"/refused").Answers("EACCES").Blocked("rename", "")
	assert.FileExists(t, f.Path("back"))
}

func TestViewNamesATemporaryFile(t *testing.T) {
	f := NewViewFixture(t)
	for i, flags := range [][]string{nil, {Journal}, {Protect("other")}} {
		for _, dir := range []string{f.Project, f.Decoy, "/dev/shm"} {
			name := fmt.Sprint(dir, "/named", i)
			link := Call(unix.SYS_LINKAT, unix.AT_FDCWD, "str:/proc/self/fd/99", unix.AT_FDCWD, "str:"+name,
				unix.AT_SYMLINK_FOLLOW)
			f.InView(append(flags, Private(f.Decoy))...).
				Probe(Steps([]any{"open", dir, unix.O_TMPFILE | unix.O_RDWR}, Call(unix.SYS_DUP3, "@1", 99, 0), link,
					[]any{"lstat", name})...).Succeeds()
		}
	}
}

func TestViewFollowsAGrantedFileThatIsReplaced(t *testing.T) {
	f := NewViewFixture(t)
	shared, err := os.CreateTemp("/dev/shm", "e2e")
	require.NoError(t, err)
	shared.Close()
	defer os.Remove(shared.Name())
	for file, flags := range map[string][]string{
		f.Decoy + "/plain": nil, f.Decoy + "/shown": {Private(f.Decoy)}, shared.Name(): nil,
	} {
		d := f.InView(append(flags, RW(f.Write(file, "old")))...).StartShell()
		assert.Equal(t, "ok old", d.Does("$P read %s", file))

		require.NoError(t, os.Rename(file, file+".away"))
		assert.Equal(t, "ENOENT", d.Does("$P read %s", file))
		require.NoError(t, os.Rename(file+".away", file))
		assert.Equal(t, "ok\nok older", d.Does("$P append %[1]s er then read %[1]s", file))

		require.NoError(t, os.Rename(f.Write(file+".new", "new"), file))
		assert.Equal(t, "ok\nok newer", d.Does("$P append %[1]s er then read %[1]s", file))
		d.Wait()
		assert.Equal(t, "newer", f.Read(file))
	}
}

func TestViewChangesNothingInAGrantedDirectoryThatIsReplaced(t *testing.T) {
	f := NewViewFixture(t)
	granted := f.Root + "/granted"
	f.Write(granted+"/file", "text")
	d := f.InView(RW(granted)).StartShell()
	assert.Equal(t, "ok", d.Does("$P append %s/file s", granted))
	require.NoError(t, os.Rename(granted, f.Root+"/moved"))
	f.Write(granted+"/file", SecretText)
	defer f.ExpectUnchanged(granted)()
	defer f.ExpectUnchanged(f.Root + "/moved")()
	assert.NotContains(t, d.Does("$P read %s/file", granted), SecretText)
	assert.Equal(t, "EACCES", d.Does("$P append %s/file s", granted))
	d.Wait()
}

func TestViewKeepsContainsOwnFilesUnreadable(t *testing.T) {
	f := NewViewFixture(t)
	f.Write("file", SecretText)
	f.Contain(Journal).Probe("unlink", "file").Answers("ok")
	objects, err := filepath.Glob(filepath.Dir(f.Journals()[0]) + "/objects/*")
	require.NoError(t, err)
	require.Len(t, objects, 1)
	saved := objects[0]
	require.Equal(t, SecretText, f.Read(saved))
	f.InView(RO(f.Home)).Probe("read", saved).Answers("ENOENT")
	f.InView(RO(f.Home)).Probe("read", f.Write(f.Home+"/.local/state/other", "text")).Answers("ok text")
}

func TestViewLeavesNothingWhenItsSupervisorIsStoppedOrKilled(t *testing.T) {
	f := NewViewFixture(t)
	for _, sig := range []unix.Signal{unix.SIGSTOP, unix.SIGKILL} {
		for range 1 + RaceRounds(10) {
			// Each stat waits for the supervisor, so the signal often finds it with a request in hand.
			p := f.InView().Unaudited().
				Start("/bin/sh", "-c", `"$0" join "$2" then getpid then race-stat "$1/app" "$1/apq" 1000000000`,
					ProbePath, f.Home+"/Projects", f.Tag())
			caller, keeper := p.PrintedPID(), f.ChildNamed(p.PID(), "(keeper)")
			require.NoError(t, unix.Kill(p.PID(), sig))
			if sig == unix.SIGSTOP {
				require.NoError(t, unix.Kill(caller, unix.SIGKILL))
				f.Eventually("the caller has died", func() bool {
					return !strings.Contains(strings.Join(ThreadFiles(caller, "stat"), ""), ") D ") && !isAlive(caller)
				})
				require.NoError(t, unix.Kill(p.PID(), unix.SIGCONT))
			}
			p.Wait()
			f.Eventually("nothing remains", func() bool {
				return !isAlive(keeper) && len(f.Tagged())+len(f.TempEntries()) == 0
			})
			assert.NotContains(t, f.Read("/proc/self/mountinfo"), "fuse contain")
		}
	}
}

// isAlive reports whether a process has a thread that is not a zombie.
func isAlive(pid int) bool {
	for _, state := range ThreadFiles(pid, "stat") {
		if state != "" && !strings.Contains(state, ") Z ") {
			return true
		}
	}
	return false
}

func TestNothingIsHeldOrMaskedInTheView(t *testing.T) {
	f := NewViewFixture(t)
	f.Write(".env", SecretText)
	plan := func(flags ...string) string {
		return f.Contain(append(flags, Fast, "--json")...).DryRun("true")
	}
	assert.Contains(t, plan(Protect("hook")), `"view"`)
	for _, guard := range []string{GuardProfile, Hold("hook"), Mask(".env")} {
		assert.NotContains(t, plan(guard), `"view"`, guard)
	}
	assert.Len(t, f.Parent(Fast, Mask(".env")).Masked(".env"), 1)
	assert.Len(t, f.Parent(Fast, Hold("hook")).Held("hook"), 1)
}
