package guard

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// guardedSessions are the ways in which a program can come to run under some guards.
var guardedSessions = map[string]func(f *Fixture, guards ...string) Runner{
	"default": (*Fixture).Parent,
	"fast":    func(f *Fixture, guards ...string) Runner { return f.Parent(append(guards, "--fast")...) },
	"children": func(f *Fixture, guards ...string) Runner {
		return f.Parent(append(guards, "--children=exec:full", "--children=fs:rw:"+f.Project,
			"--children=fs:ro:"+BinDir)...)
	},
	"parent's": func(f *Fixture, guards ...string) Runner {
		return f.Parent(guards...).Nest(ExecFull, RW(f.Project), RO(BinDir), Protect("other"), unguard("/"))
	},
	"child's": func(f *Fixture, guards ...string) Runner {
		return f.Parent().Nest(append(guards, ExecFull, RW(f.Project), RO(BinDir))...)
	},
}

func TestGuardsHoldInEveryKindOfSession(t *testing.T) {
	t.Parallel()
	for name, session := range guardedSessions {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.Write("kept/key", SecretText)
			f.Write("kept/hook", "hook")
			const script = `p=$1; $p read kept/key; $p stat kept/key; $p read kept/hook; $p write kept/hook x; ` +
				`$p truncate kept/hook
				$p open kept/hook $2; $p create new x; $p rename new kept/hook; $p unlink kept/key`
			truncating := "512" // O_RDONLY|O_TRUNC
			unchanged := f.ExpectUnchanged("kept")
			session(f, Hide("key"), Protect("hook")).Sh(script, ProbePath, truncating).
				Prints("ENOENT\nENOENT\nok hook\nEACCES\nEACCES\nEACCES\nok\nEACCES\nEACCES\n").
				Guarded("read", f.Path("kept/key"))
			unchanged()
			assert.NotContains(t, session(f, Hide("absent")).Sh(script, ProbePath, truncating).Succeeds().Stdout, "E")
		})
	}
}

func TestChangesAreHeldAndSecretsMaskedInEveryKindOfSession(t *testing.T) {
	t.Parallel()
	for name, session := range guardedSessions {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.Write("kept/key", SecretText)
			f.Write("kept/hook", "hook")
			const script = `p=$1; $p read kept/key then append kept/hook + then read kept/hook then create new x ` +
				`then rename new kept/hook then unlink kept/key; `
			const look = `$1 list kept then read kept/hook; exit`
			unchanged, guarded := f.ExpectUnchanged("kept"), session(f, Mask("key"), Hold("hook"))
			guarded.Sh(script+look, ProbePath).Prints("ok placeholderpla\nok\nok hook+\nok\nok\nok\nok [hook]\nok x\n")
			guarded.Sh(look, ProbePath).Prints("ok [hook]\nok x\n")
			unchanged()
			assert.Contains(t, session(f, Hide("absent")).Sh(script, ProbePath).Succeeds().Stdout, SecretText)
			assert.Equal(t, "x", f.Read("kept/hook"))
		})
	}
}

func TestGuardsAreRefusedWhereTheyCannotBeHeld(t *testing.T) {
	f := NewFixture(t)
	for _, guard := range []string{Protect("a"), Hold("a"), Mask("a")} {
		assert.Contains(t, f.Contain(KernelOnly, guard).Probe("create", "ran", "").Exits(125).Stderr, KernelOnly)
	}
	for _, guard := range []string{Hide("a"), Hold("a"), Mask("a")} {
		assert.Contains(t, f.Parent(Fast).Nest(RW(f.Project), guard).Probe("create", "ran", "").Exits(125).Stderr,
			"leave out --fast")
	}
	assert.Contains(t, f.Contain("--children-profile=guard").Probe("create", "ran", "").Exits(125).Stderr,
		"add -p guard")
	assert.NoFileExists(t, f.Path("ran"))
	f.Parent("--fast").Nest(RW(f.Project), Protect("a")).Probe("create", "ran", "", "then", "create", "a", "").
		Answers("EACCES")
}

func TestCheckInASessionKnowsItsGuards(t *testing.T) {
	f := NewFixture(t)
	f.Write("key", SecretText)
	f.Mkdir("sub")
	parent := f.Parent(Hide("key"), Hide("made"), Protect("./hook"))
	check := func(op, target string) Result {
		return parent.Sh(`cd sub; : >made; "$1" check -g fs:rw:.. --protect other --unguard / "$2" "$3"; s=$?; `+
			`rm made; exit $s`, ContainPath, op, target)
	}
	for _, op := range []string{"read", "write", "delete"} {
		assert.Contains(t, check(op, "../key").Exits(1).Stdout, "--hide key")
		check(op, "made").Succeeds()
	}
	assert.Contains(t, check("create", "../hook").Exits(1).Stdout, "in an enclosing session, it is protected")
	check("create", "hook").Succeeds()
	assert.Regexp(t, `hide key +grant \(of an enclosing session\)`,
		parent.Run(ContainPath, "--dry-run", "true").Succeeds().Stdout)
}

func TestGuardsHoldWhileTheSupervisorIsStopped(t *testing.T) {
	f := NewFixture(t)
	f.Write("key", SecretText)
	defer f.ExpectUnchanged(f.Project)()
	for _, step := range [][]string{{"read", "key"}, {"write", "key", "text"}} {
		p := f.Contain(Hide("key")).
			Start(slices.Concat([]string{ProbePath, "getpid", "then", "wait", "then"}, step)...).Await("ready")
		require.NoError(t, unix.Kill(p.PID(), unix.SIGSTOP))
		f.Eventually("it has stopped", func() bool {
			return !slices.ContainsFunc(ThreadFiles(p.PID(), "status"), func(text string) bool {
				return !strings.Contains(text, "State:\tT")
			})
		})
		require.NoError(t, p.Stdin.Close())
		f.AwaitCall(p.PrintedPID(), unix.SYS_OPENAT)
		require.NoError(t, unix.Kill(p.PID(), unix.SIGCONT))
		p.Wait().Answers("ENOENT")
	}
}

func TestGuardsHoldOnceTheSupervisorIsDead(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"hidden": {Hide("key")}, "hidden, fast": {Hide("key"), Fast},
		"masked": {Mask("key")}, "masked, fast": {Mask("key"), Fast}, "held": {Hold("key")},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.Write("key", SecretText)
			defer f.ExpectUnchanged(f.Project)()
			// It goes on only when its calls start to fail.
			p := f.Parent(flags...).StartScript(`("$1" setsid then args "$2" then attempt await ` +
				`never then attempt write key text then read key &); read -r _`).Await(f.Tag())
			lifeline := f.StallGuardian(p)
			defer lifeline.Close()
			started := Result{Records: p.RecordsSoFar()}
			require.NoError(t, unix.Kill(p.PID(), unix.SIGKILL))
			p.Await("ok ENOSYS\nok ENOSYS\nENOSYS\n")
			require.NoError(t, lifeline.Close())
			f.Eventually("the directories are removed", func() bool { return len(f.Leftovers(started)) == 0 })
		})
	}
}

func TestHeldFileThatIsWrittenOnceTheSupervisorIsDeadStaysHeld(t *testing.T) {
	f := NewFixture(t)
	f.MarkRepository(f.Project)
	f.Write(".git/config", harmlessConfig)
	f.Write(".envrc", "")
	f.Write("plain", "")
	defer f.ExpectUnchanged(".git")()
	defer f.ExpectUnchanged(".envrc")()
	// The probe opens the files, and writes to them when its calls start to fail.
	const late = "[core]pager=late"
	var opens, writes [][]any
	for i, name := range []string{".git/config", ".envrc", "plain"} {
		opens = append(opens, []any{"open", name, unix.O_WRONLY | unix.O_APPEND})
		writes = append(writes, Call(unix.SYS_WRITE, fmt.Sprint("@", i+2), "str:"+late, len(late)))
	}
	wait := [][]any{{"args", f.Tag()}, {"attempt", "await", "never"}}
	steps := Steps([]any{"setsid"}, slices.Concat(opens, wait, writes, [][]any{{"args", "written"}})...)
	command := append([]string{"sh", "-c", `("$@" &); read -r _`, "sh", ProbePath}, ProbeWords(steps)...)
	p := f.Parent(GuardProfile).Start(command...).Await(f.Tag())
	lifeline := f.StallGuardian(p)
	defer lifeline.Close()
	require.NoError(t, unix.Kill(p.PID(), unix.SIGKILL))
	p.Await("written")
	require.NoError(t, lifeline.Close())
	f.Eventually("the session has ended", func() bool { return len(f.Tagged()) == 0 })
	assert.Equal(t, late, f.Read("plain"))
	f.Contain(GuardProfile).Run("cat", ".envrc").Prints(late)
}
