package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	. "github.com/contain/contain/internal/test/e2e/harness"
	"github.com/contain/contain/launcher"
)

// These paths are special on Linux alone, so they have no vectors.
func TestCheckAgreesWithARunOnSpecialPaths(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		f := NewSerialFixture(t)
		if s.mode == launcher.ModeKernelOnly && s.named {
			s.check(f, nil, SystemPath, "read", "/etc/hosts").Exits(125)
			return
		}
		f.Write("file", "text")
		stranger, shared := fmt.Sprint("/proc/", f.Bystander().PID()), "/dev/shm/"+filepath.Base(f.Root)
		t.Cleanup(func() { _ = os.Remove(shared) }) // while learning it is made in the real one
		for _, c := range []struct {
			specs []string
			path  string
			first []any
		}{
			{path: "/proc/self/status"},
			{path: "/proc/sys/kernel/ostype"},
			{path: stranger + "/cmdline"},
			{path: stranger + "/environ"},
			{path: "/etc/./hosts"},
			{path: f.Decoy + "/../home/Projects/app/file", specs: []string{"fs:ro:" + f.Project}},
			{path: shared, first: []any{"create", shared, "text", "then"}},
			{path: shared + "-2", specs: []string{"fs:rw:/dev"}, first: []any{"create", shared + "-2", "text", "then"}},
		} {
			if s.mode == launcher.ModeLearn && strings.HasSuffix(c.path, "environ") {
				continue // with no floor, only the two processes' capabilities decide
			}
			verdict := verdict(s.check(f, c.specs, SystemPath, "read", c.path))
			r := s.attempt(f, c.specs, SystemPath, append(c.first, "read", c.path)...)
			assert.Equal(t, verdict.Decision != esauth.Deny, r.Status == 0, "check says %+v: %v", verdict, r)
			_ = os.Remove(shared + "-2")
		}
	})
}

func TestCheckInASessionHasThatSessionsPlan(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Link(f.Write("elsewhere/file", "text"), f.Mkdir("inner")+"/linked"))
	for want, flags := range map[esauth.Decision][]string{
		esauth.NotGoverned: {Fast}, esauth.Deny: {Fast, NoView, MayConnect("granted.test")},
	} {
		question := []string{ContainPath, "check", "--json", RO(f.Path("inner")), "read", "inner/linked"}
		assert.Equal(t, want, verdict(f.Parent(flags...).Run(question...)).Decision)
		assert.Equal(t, want != esauth.Deny, f.Parent(flags...).Nest(RO(f.Path("inner"))).
			Probe("read", "inner/linked").Status == 0)
	}
}

func TestServedFileIsChosenByItsEntryAndHasNoInode(t *testing.T) {
	f := NewFixture(t)
	flags := []string{"--bare", MayConnect("granted.test"), "--audit-all"}
	for _, name := range []string{"/etc/hosts", "/etc/./hosts", "//etc//hosts", f.Symlink("/etc/hosts", "link")} {
		served := f.Contain(flags...).Probe("read", name).Answers("ok 127.0.0.1 localhost").
			Decisions("read", "/etc/hosts")
		require.Len(t, served, 1)
		for _, field := range []string{"device", "inode", "size", "modified"} {
			assert.NotContains(t, served[0].Observation.Resource, field)
		}
		f.Subcommand("check", "--bare", MayConnect("granted.test"), "read", name).Succeeds()
	}
	f.Contain(flags...).Probe("read", f.Decoy+"/../../../../../../../../etc/hosts").Answers("ENOENT")
	f.Contain("--bare").Probe("read", "/etc/hosts").Answers("ENOENT")
	f.Subcommand("check", "--bare", "read", "/etc/hosts").Exits(1)
}

func TestCheckAgreesWithARunOnWritesThatAreSpecial(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		if s.mode == launcher.ModeLearn || s.mode == launcher.ModeKernelOnly && s.named {
			return // the first refuses no write, and the second does not start
		}
		f := NewSerialFixture(t)
		shared, err := os.MkdirTemp("/dev/shm", "e2e")
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, errors.Join(os.RemoveAll(shared), os.RemoveAll(shared+"-new"))) })
		file := f.Write(shared+"/file", "text")
		for _, c := range [][2]string{
			{"fs:ro:" + file, file}, {"fs:rw:" + file, file}, {"fs:ro:" + shared, shared + "/new"},
			{"fs:rw:" + shared, shared + "/new"},
			{"fs:rw:/", shared + "-new"}, {"fs:rw:/", "/proc/sys/kernel/ostype"},
		} {
			verdict := verdict(s.check(f, c[:1], SystemPath, "write", c[1]))
			r := s.attempt(f, c[:1], SystemPath, "open", c[1], unix.O_WRONLY|unix.O_CREAT)
			assert.Equal(t, verdict.Decision != esauth.Deny, r.Status == 0, "check says %+v: %v", verdict, r)
		}
	})
}

func TestCheckKnowsTheAccessOfAStream(t *testing.T) {
	f := NewFixture(t)
	for operation, status := range map[string]int{"read": 0, "write": 1} {
		f.Outside().Sh(`"$1" check "$2" /dev/stdin <"$3"`, ContainPath, operation, f.Secret).Exits(status)
		f.Outside().Sh(`"$1" -- "$4" "$2" /dev/stdin text <"$3"`, ContainPath, operation, f.Secret, ProbePath).
			Exits(status)
	}
}

func TestStreamThatIsAServedFileIsNotReplaced(t *testing.T) {
	f := NewFixture(t)
	r := f.Outside().Sh(`"$1" "$2" -- /bin/cat /dev/stdin </etc/hosts`, ContainPath, MayConnect("granted.test"))
	r.Succeeds().Prints(f.Read("/etc/hosts"))
}

func TestQuestionsLeaveNothingOnDisk(t *testing.T) {
	f := NewFixture(t)
	f.Write(f.Home+"/.claude.json", "{}")
	f.Write("go.mod", "")
	assertUnchanged := f.ExpectUnchanged(f.Home)
	for path, status := range map[string]int{
		f.Home + "/.claude/history.jsonl": 0, f.Home + "/.claude/settings.json": 0, f.Home + "/other": 1,
	} {
		f.Subcommand("check", "-P", WithProfile("claude"), "write", path).Exits(status)
	}
	f.Subcommand("-P", WithProfile("claude"), "--dry-run").Succeeds()
	assertUnchanged()
	f.AsProject(WithProfile("claude")).Probe("create", f.Home+"/.claude/history.jsonl", "text").Answers("ok")

	// Now the project has private directories, in which a run would make the directories that lead to a granted path.
	granted := f.Mkdir(f.Home + "/.cache/deep/granted")
	assertUnchanged = f.ExpectUnchanged(f.Home)
	f.Subcommand("check", "-P", RW(granted), "write", granted+"/file").Succeeds()
	f.Subcommand("-P", RW(granted), "--dry-run").Succeeds()
	assertUnchanged()
}

// A file under a hidden name becomes the session's own when the session changes it or moves it there, and not when it
// asks.
func TestToolsNoQuestionOrCallUnmasksWhatTheUserAddsLater(t *testing.T) {
	for name, first := range map[string]string{
		"check write":  `"$1" check write sub/.env`,
		"check link":   `"$1" check link sub/.env sub/other`,
		"refused link": `! ln sub/.env sub/other`,
		"held link":    `ln sub/.env .envrc`,
		"write":        `echo >>sub/.env`,
	} {
		t.Run(name, func(t *testing.T) {
			f := NewRepository(t)
			f.Write("sub/.env", "PUBLIC=1\n")
			f.Outside().Sh(GitIdentity + "git add -A && git commit -qm env").Succeeds()
			session := f.AsProject().Start("sh", "-c", first+" >/dev/null && echo asked && read line && cat sub/.env; "+
				"cat .envrc sub/other; true", "sh", ContainPath).Await("asked")
			f.Write("sub/.env", "KEY="+SecretText)
			fmt.Fprintln(session.Stdin)
			printed := session.Wait().Stdout
			assert.Contains(t, printed, "PUBLIC=1")
			assert.NotContains(t, printed, SecretText)
			f.AsProject("--unguard=.env").Run("cat", "sub/.env").Prints("KEY=" + SecretText)
		})
	}
}

func TestToolsCheckSaysThatARenameOntoAGitConfigMayBeHeld(t *testing.T) {
	for addition, isPublished := range map[string]bool{"[user]\n\tname = A\n": true, "[core]\n\tpager = a\n": false} {
		t.Run(fmt.Sprint("published ", isPublished), func(t *testing.T) {
			f := NewRepository(t)
			before := f.Read(".git/config")
			f.Write(".git/config.lock", before+addition)
			flags := []string{RW(f.Project), WithProfile("guard")}
			r := f.Subcommand("check", flags[0], flags[1], "rename", ".git/config.lock", ".git/config").Succeeds()
			assert.Contains(t, r.Stdout, "is held")
			f.Contain(flags...).Probe("rename", ".git/config.lock", ".git/config").Succeeds()
			f.Contain(flags...).Run("cat", ".git/config").Prints(before + addition)
			assert.Equal(t, isPublished, f.Read(".git/config") != before)
		})
	}
}

func TestCheckTellsADirectoryFromAFileUnderAPatternForDirectories(t *testing.T) {
	f := NewFixture(t)
	const protect = "--protect=out/"
	f.Subcommand("check", RW(f.Project), protect, "create", "out").Exits(1)
	f.Contain(RW(f.Project), protect).Probe("mkdir", "out").Exits(1)
	assert.NoDirExists(t, f.Path("out"))

	f.Subcommand("check", RW(f.Project), protect, "write", "out").Succeeds()
	f.Contain(RW(f.Project), protect).Probe("create", "out", "text").Succeeds()
	assert.Equal(t, "text", f.Read("out"))
}

func TestCheckDeniesTheReadOfAFileThatAPrivateDirectoryCovers(t *testing.T) {
	f := NewFixture(t)
	file := f.Write(f.Home+"/.config/tool/rc", SecretText)
	private := "--private=" + f.Home + "/.config"
	assert.Contains(t, f.Subcommand("check", private, "read", file).Exits(1).Stdout, "fs:ro:"+file)
	f.Contain(private).Probe("read", file).Answers("ENOENT")

	f.Subcommand("check", private, RO(file), "read", file).Succeeds()
	f.Contain(private, RO(file)).Probe("read", file).Succeeds()
	f.Subcommand("check", private, "write", file).Succeeds()
}

func TestCheckWantsBothPathsOfARenameOrALink(t *testing.T) {
	f := NewFixture(t)
	f.Write("file", "text")
	for _, op := range []string{"rename", "link"} {
		assert.Contains(t, f.Subcommand("check", RW(f.Project), op, "file").Exits(125).Stderr, "needs two paths")
		f.Subcommand("check", RW(f.Project), op, "file", "new").Succeeds()
	}
}
