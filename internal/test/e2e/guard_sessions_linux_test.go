package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// guardedSessions are the ways in which a program can come to run under some guards.
var guardedSessions = map[string]func(f *fixture, guards ...string) runner{
	"default": (*fixture).parent,
	"fast":    func(f *fixture, guards ...string) runner { return f.parent(append(guards, "--fast")...) },
	"children": func(f *fixture, guards ...string) runner {
		return f.parent(append(guards, "--children=exec:full", "--children=fs:rw:"+f.project, "--children=fs:ro:"+binDir)...)
	},
	"parent's": func(f *fixture, guards ...string) runner {
		return f.parent(guards...).nest(execFull, rw(f.project), ro(binDir), protect("other"), unguard("/"))
	},
	"child's": func(f *fixture, guards ...string) runner {
		return f.parent().nest(append(guards, execFull, rw(f.project), ro(binDir))...)
	},
}

func TestGuardsHoldInEveryKindOfSession(t *testing.T) {
	t.Parallel()
	for name, session := range guardedSessions {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write("kept/key", secretText)
			f.write("kept/hook", "hook")
			const script = `p=$1; $p read kept/key; $p stat kept/key; $p read kept/hook; $p write kept/hook x; $p truncate kept/hook
				$p open kept/hook $2; $p create new x; $p rename new kept/hook; $p unlink kept/key`
			truncating := "512" // O_RDONLY|O_TRUNC
			unchanged := f.guard("kept")
			session(f, hide("key"), protect("hook")).sh(script, probePath, truncating).
				prints("ENOENT\nENOENT\nok hook\nEACCES\nEACCES\nEACCES\nok\nEACCES\nEACCES\n").guarded("read", f.path("kept/key"))
			unchanged()
			assert.NotContains(t, session(f, hide("absent")).sh(script, probePath, truncating).succeeds().stdout, "E")
		})
	}
}

func TestGuardsAreRefusedWhereTheyCannotBeHeld(t *testing.T) {
	f := newFixture(t)
	assert.Contains(t, f.contain("--kernel-only", protect("a")).probe("create", "ran", "").exits(125).stderr, "--kernel-only")
	assert.Contains(t, f.parent("--fast").nest(rw(f.project), hide("a")).probe("create", "ran", "").exits(125).stderr, "leave out --fast")
	assert.Contains(t, f.contain("--children-profile=guard").probe("create", "ran", "").exits(125).stderr, "add -p guard")
	assert.NoFileExists(t, f.path("ran"))
	f.parent("--fast").nest(rw(f.project), protect("a")).probe("create", "ran", "", "then", "create", "a", "").answers("EACCES")
}

func TestCheckInASessionKnowsItsGuards(t *testing.T) {
	f := newFixture(t)
	f.write("key", secretText)
	f.mkdir("sub")
	parent := f.parent(hide("key"), hide("made"), protect("./hook"))
	check := func(op, target string) result {
		return parent.sh(`cd sub; : >made; "$1" check -g fs:rw:.. --protect other --unguard / "$2" "$3"; s=$?; rm made; exit $s`, containPath, op, target)
	}
	for _, op := range []string{"read", "write", "delete"} {
		assert.Contains(t, check(op, "../key").exits(1).stdout, "--hide key")
		check(op, "made").succeeds()
	}
	assert.Contains(t, check("create", "../hook").exits(1).stdout, "in an enclosing session, it is protected")
	check("create", "hook").succeeds()
	assert.Regexp(t, `hide key +grant \(of an enclosing session\)`, parent.run(containPath, "--dry-run", "true").succeeds().stdout)
}

func TestGuardsHoldWhileTheSupervisorIsStopped(t *testing.T) {
	f := newFixture(t)
	f.write("key", secretText)
	defer f.guard(f.project)()
	for _, step := range [][]string{{"read", "key"}, {"write", "key", "text"}} {
		p := f.contain(hide("key")).start(slices.Concat([]string{probePath, "getpid", "then", "wait", "then"}, step)...).await("ready")
		require.NoError(t, unix.Kill(p.pid(), unix.SIGSTOP))
		f.eventually("it has stopped", func() bool {
			return !slices.ContainsFunc(threadFiles(p.pid(), "status"), func(text string) bool { return !strings.Contains(text, "State:\tT") })
		})
		require.NoError(t, p.stdin.Close())
		f.awaitCall(p.printedPID(), unix.SYS_OPENAT)
		require.NoError(t, unix.Kill(p.pid(), unix.SIGCONT))
		p.wait().answers("ENOENT")
	}
}

func TestGuardsHoldOnceTheSupervisorIsDead(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string][]string{"default": nil, "fast": {"--fast"}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write("key", secretText)
			defer f.guard(f.project)()
			// It goes on only when its calls start to fail.
			p := f.parent(append(mode, hide("key"))...).startScript(`("$1" setsid then args "$2" then attempt await never then attempt write key text then read key &); read -r _`).await(f.tag())
			lifeline := f.holdGuardianBack(p)
			defer lifeline.Close()
			started := result{records: p.recordsSoFar()}
			require.NoError(t, unix.Kill(p.pid(), unix.SIGKILL))
			p.await("ok ENOSYS\nok ENOSYS\nENOSYS\n")
			require.NoError(t, lifeline.Close())
			f.eventually("the directories are removed", func() bool { return len(f.leftovers(started)) == 0 })
		})
	}
}
