package e2e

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
	"github.com/contain/contain/launcher"
)

// These paths are special on Linux alone, so they have no vectors.
func TestCheckAgreesWithARunOnSpecialPaths(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		f := newSerialFixture(t)
		if s.mode == launcher.ModeKernelOnly && s.named {
			s.check(f, nil, systemPath, "read", "/etc/hosts").exits(125)
			return
		}
		f.write("file", "text")
		stranger, shared := fmt.Sprint("/proc/", f.bystander().pid()), "/dev/shm/"+filepath.Base(f.root)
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
			{path: f.decoy + "/../home/Projects/app/file", specs: []string{"fs:ro:" + f.project}},
			{path: shared, first: []any{"create", shared, "text", "then"}},
			{path: shared + "-2", specs: []string{"fs:rw:/dev"}, first: []any{"create", shared + "-2", "text", "then"}},
		} {
			if s.mode == launcher.ModeLearn && strings.HasSuffix(c.path, "environ") {
				continue // with no floor, only the two processes' capabilities decide
			}
			verdict := s.check(f, c.specs, systemPath, "read", c.path).verdict()
			r := s.attempt(f, c.specs, systemPath, append(c.first, "read", c.path)...)
			assert.Equal(t, verdict.Decision != esauth.Deny, r.status == 0, "check says %+v: %v", verdict, r)
			_ = os.Remove(shared + "-2")
		}
	})
}

func TestCheckInASessionHasThatSessionsPlan(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Link(f.write("elsewhere/file", "text"), f.mkdir("inner")+"/linked"))
	for want, flags := range map[esauth.Decision][]string{esauth.NotGoverned: {fast}, esauth.Deny: {fast, noView, mayConnect("granted.test")}} {
		question := []string{containPath, "check", "--json", ro(f.path("inner")), "read", "inner/linked"}
		assert.Equal(t, want, f.parent(flags...).run(question...).verdict().Decision)
		assert.Equal(t, want != esauth.Deny, f.parent(flags...).nest(ro(f.path("inner"))).probe("read", "inner/linked").status == 0)
	}
}

func TestServedFileIsChosenByItsEntryAndHasNoInode(t *testing.T) {
	f := newFixture(t)
	flags := []string{"--bare", mayConnect("granted.test"), "--audit-all"}
	for _, name := range []string{"/etc/hosts", "/etc/./hosts", "//etc//hosts", f.symlink("/etc/hosts", "link")} {
		served := f.contain(flags...).probe("read", name).answers("ok 127.0.0.1 localhost").decisions("read", "/etc/hosts")
		require.Len(t, served, 1)
		for _, field := range []string{"device", "inode", "size", "modified"} {
			assert.NotContains(t, served[0].Observation.Resource, field)
		}
		f.subcommand("check", "--bare", mayConnect("granted.test"), "read", name).succeeds()
	}
	f.contain(flags...).probe("read", f.decoy+"/../../../../../../../../etc/hosts").answers("ENOENT")
	f.contain("--bare").probe("read", "/etc/hosts").answers("ENOENT")
	f.subcommand("check", "--bare", "read", "/etc/hosts").exits(1)
}

func TestCheckAgreesWithARunOnWritesThatAreSpecial(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		if s.mode == launcher.ModeLearn || s.mode == launcher.ModeKernelOnly && s.named {
			return // the first refuses no write, and the second does not start
		}
		f := newSerialFixture(t)
		shared, err := os.MkdirTemp("/dev/shm", "e2e")
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, errors.Join(os.RemoveAll(shared), os.RemoveAll(shared+"-new"))) })
		file := f.write(shared+"/file", "text")
		for _, c := range [][2]string{
			{"fs:ro:" + file, file}, {"fs:rw:" + file, file}, {"fs:ro:" + shared, shared + "/new"}, {"fs:rw:" + shared, shared + "/new"},
			{"fs:rw:/", shared + "-new"}, {"fs:rw:/", "/proc/sys/kernel/ostype"},
		} {
			verdict := s.check(f, c[:1], systemPath, "write", c[1]).verdict()
			r := s.attempt(f, c[:1], systemPath, "open", c[1], unix.O_WRONLY|unix.O_CREAT)
			assert.Equal(t, verdict.Decision != esauth.Deny, r.status == 0, "check says %+v: %v", verdict, r)
		}
	})
}

func TestCheckKnowsTheAccessOfAStream(t *testing.T) {
	f := newFixture(t)
	for operation, status := range map[string]int{"read": 0, "write": 1} {
		f.outside().sh(`"$1" check "$2" /dev/stdin <"$3"`, containPath, operation, f.secret).exits(status)
		f.outside().sh(`"$1" -- "$4" "$2" /dev/stdin text <"$3"`, containPath, operation, f.secret, probePath).exits(status)
	}
}

func TestStreamThatIsAServedFileIsNotReplaced(t *testing.T) {
	f := newFixture(t)
	r := f.outside().sh(`"$1" "$2" -- /bin/cat /dev/stdin </etc/hosts`, containPath, mayConnect("granted.test"))
	r.succeeds().prints(f.read("/etc/hosts"))
}

func TestQuestionsLeaveNothingOnDisk(t *testing.T) {
	f := newFixture(t)
	f.write(f.home+"/.claude.json", "{}")
	f.write("go.mod", "")
	assertUnchanged := f.guard(f.home)
	for path, status := range map[string]int{f.home + "/.claude/history.jsonl": 0, f.home + "/.claude/settings.json": 1, f.home + "/other": 1} {
		f.subcommand("check", "-P", withProfile("claude"), "write", path).exits(status)
	}
	f.subcommand("-P", withProfile("claude"), "--dry-run").succeeds()
	assertUnchanged()
	f.asProject(withProfile("claude")).probe("create", f.home+"/.claude/history.jsonl", "text").answers("ok")

	// Now the project has private directories, in which a run would make the directories that lead to a granted path.
	granted := f.mkdir(f.home + "/.cache/deep/granted")
	assertUnchanged = f.guard(f.home)
	f.subcommand("check", "-P", rw(granted), "write", granted+"/file").succeeds()
	f.subcommand("-P", rw(granted), "--dry-run").succeeds()
	assertUnchanged()
}

// A file under a hidden name becomes the session's own when the session changes it or moves it there, and not when it asks.
func TestToolsQuestionOrRefusedCallUnhidesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		first      string
		isReadable bool
	}{
		"check write":  {`"$1" check write sub/.env`, false},
		"check link":   {`"$1" check link sub/.env sub/other`, false},
		"refused link": {`! ln sub/.env .envrc`, false},
		"write":        {`echo >>sub/.env`, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRepository(t)
			f.write("sub/.env", "PUBLIC=1\n")
			f.outside().sh(gitIdentity + "git add -A && git commit -qm env").succeeds()
			session := f.asProject().start("sh", "-c", c.first+" >/dev/null && echo asked && read line && cat sub/.env", "sh", containPath).await("asked")
			f.write("sub/.env", "KEY=added")
			fmt.Fprintln(session.stdin)
			assert.Equal(t, c.isReadable, strings.Contains(session.wait().stdout, "KEY=added"))
		})
	}
}
