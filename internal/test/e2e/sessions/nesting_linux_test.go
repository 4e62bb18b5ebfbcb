package sessions

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestChildSessionIsDeniedEachOperationThatItDidNotAskFor(t *testing.T) {
	ForEachAttempt(t, func(t *testing.T, f *Fixture, a Attempt) {
		tree := f.Decoy
		unchanged := f.ExpectUnchanged(tree)
		r := a.On(tree, f.Parent(RW(tree)).Nest(RW(f.Project))).Answers(a.DenialErrno())
		child := r.SessionStarts()[1].Session
		r.Records = slices.DeleteFunc(r.Records, func(rec Record) bool {
			return rec.Session != child || !strings.HasPrefix(rec.Path(), f.Root)
		})
		r.Blocked(a.Operation, "")
		unchanged()
		a.Works(a.On(tree, f.Parent(RW(tree)).Nest(RW(f.Project), RW(tree))))
	})
}

func TestKernelHoldsAChildSession(t *testing.T) {
	f := NewFixture(t)
	// Under --fast the authorizer never sees a read.
	parent := f.Parent("--fast", RO(f.Decoy))
	parent.Nest().Probe("read", f.Secret).Answers("EACCES")
	parent.Nest(RO(f.Decoy)).Probe("read", f.Secret).Answers("ok " + SecretText)
}

func TestAskingForMoreYieldsTheMeetAndAWarning(t *testing.T) {
	f := NewFixture(t)
	unchanged := f.ExpectUnchanged(f.Decoy)
	greedy := f.Parent(RO(f.Decoy)).Nest(RW(f.Root), "--grant=pty:on", "--grant=net:connect:*")
	greedy.Probe("read", f.Secret).Answers("ok " + SecretText)
	greedy.Probe("create", "file", "text").Answers("ok")
	r := greedy.Probe("write", f.Secret, "new").Answers("EACCES")
	for _, dropped := range []string{"fs:rw:" + f.Root, "pty:on", "net:connect:*"} {
		assert.Regexp(t, `warning: dropped.*\Q`+dropped+`\E`, r.Stderr)
		assert.False(t, slices.ContainsFunc(r.SessionStarts()[1].Grant,
			func(g GrantedFacet) bool { return g.Spec == dropped }), dropped)
	}
	unchanged()
	assert.Empty(t, f.Parent().Nest(RW(f.Project)).Probe("args").Succeeds().Stderr,
		"asking for no more gets no warning")
}

func TestNestingGoesDeepAndThenRefuses(t *testing.T) {
	f := NewFixture(t)
	// Each level keeps one directory less.
	const depth = 9
	r, dir := f.Parent(), f.Project
	for range depth - 1 {
		dir = f.Mkdir(dir + "/d")
		r = r.Nest("--quiet", ExecFull, RO(BinDir), RW(dir))
	}
	r.Probe("create", dir+"/file", "text").Answers("ok")
	denied := r.Probe("create", dir+"/../file", "text").Answers("EACCES")
	assert.NoFileExists(t, dir+"/../file")
	starts := denied.SessionStarts()
	require.Len(t, starts, depth)
	for i := 1; i < depth; i++ {
		assert.Equal(t, starts[i-1].Session, starts[i].Parent)
	}

	for range 17 - depth {
		r = r.Nest("--quiet", ExecFull, RO(BinDir), RW(dir))
	}
	assert.Contains(t, r.Probe("create", dir+"/deep", "text").Exits(125).Stderr, "nested too deep")
	assert.NoFileExists(t, dir+"/deep")
}

func TestNestingNeedsNoEnvironment(t *testing.T) {
	f := NewFixture(t)
	// exec-as passes no variable on.
	cleared := func(flags ...any) Result {
		argv := append([]any{"exec-as", ContainPath, "contain"}, flags...)
		return f.Parent(RO(f.Decoy)).Probe(append(argv, "--", ProbePath, "read", f.Secret)...)
	}
	assert.Len(t, cleared().Answers("ENOENT").SessionStarts(), 2)
	cleared(RO(f.Decoy)).Answers("ok " + SecretText)
}

func TestNestingNeedsAnExecFacet(t *testing.T) {
	f := NewFixture(t)
	f.Contain(RO(BinDir)).Nest().Probe("args").Exits(126).Blocked("execute", ProbePath)
	f.Contain(Allowlist(ProbePath)).Nest().Probe("args").Succeeds()
}

func TestChildSessionNarrowsExec(t *testing.T) {
	f := NewFixture(t)
	spawn := []any{"spawn", ProbePath, "args"}
	f.Parent().Nest().Probe(spawn...).Answers("EACCES").Blocked("execute", ProbePath)
	f.Parent().Nest(Allowlist(ContainPath)).Probe(spawn...).Answers("EACCES")
	f.Parent().Nest(Allowlist(ProbePath)).Probe(spawn...).Succeeds()
	f.Parent().Nest(ArgvExact(ProbePath + " args")).Probe(spawn...).Succeeds()
	f.Parent().Nest(ArgvExact(ProbePath + " args")).Probe(append(spawn, "more")...).Answers("EACCES")

	listed := f.Contain(RO(BinDir), Allowlist(ProbePath)).Nest(ExecFull, RO(BinDir))
	listed.Probe(spawn...).Succeeds()
	listed.Probe("spawn", ContainPath, "--version").Answers("EACCES")
}

func TestChildSessionKeepsItsParentsPins(t *testing.T) {
	f := NewFixture(t)
	f.WriteProgram("planted/probe", f.Read(ProbePath))
	parent := f.Contain(Allowlist("probe," + ProbePath)).Env("PATH=" + BinDir)
	child := parent.Nest(Allowlist("probe"), RO(f.Project), RO(BinDir))
	child.Flags = slices.Insert(child.Flags, 0, "--env=PATH="+f.Path("planted"))
	child.Probe("exec-as", f.Path("planted/probe"), "probe", "args").Answers("EACCES")
	child.Probe("exec-as", ProbePath, "probe", "args").Succeeds()
}

func TestChildSessionNarrowsTerminals(t *testing.T) {
	f := NewFixture(t)
	const pty = "--grant=pty:on"
	f.Parent(pty).Nest(pty).Probe("tty-pair").Succeeds()
	f.Parent(pty).Nest().Probe("tty-pair").Answers("EACCES").Blocked("pty", "")
	assert.Contains(t, f.Parent(pty).Nest().Probe("tty-pair").Stderr, "--grant pty:on")
	f.Parent().Nest(pty).Probe("tty-pair").Answers("EACCES")
}

func TestNoFlagOfAChildWeakensTheParent(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Link(f.Secret, f.Path("linked")))

	r := f.Parent().Nest("--fast").Probe("stat", f.Secret).Answers("ENOENT")
	assert.Contains(t, r.Stderr, "parent's mode")
	f.Parent(Fast, NoView).Nest(Fast).Probe("stat", f.Secret).Succeeds()

	r = f.Parent().Nest(RW(f.Project), "--hardlinks=allow").Probe("read", "linked").Exits(1)
	assert.Contains(t, r.Stderr, "still applies")
	assert.NotContains(t, r.Stdout, SecretText)
	f.Parent("--hardlinks=allow").Nest(RW(f.Project), "--hardlinks=allow").Probe("read", "linked").
		Answers("ok " + SecretText)
}

func TestSymlinkDoesNotWidenAChild(t *testing.T) {
	f := NewFixture(t)
	link := f.Symlink(f.Decoy, "link")
	f.Parent().Nest(RW(link)).Probe("read", link+"/secret").Answers("ENOENT")
	f.Parent().Nest(RW(link)).Probe("read", f.Secret).Answers("ENOENT")
	f.Parent(RO(f.Decoy)).Nest(RW(link)).Probe("read", link+"/secret").Answers("ok " + SecretText)
}

func TestRequestTellsNothingOfWhatTheParentHides(t *testing.T) {
	f := NewFixture(t)
	f.Symlink("loop", f.Decoy+"/loop")
	f.Mkdir(f.Decoy + "/present")
	said := func(name string) string {
		r := f.Parent().Nest(RO(f.Project), RO(f.Decoy+"/"+name)).Probe("args")
		return fmt.Sprint(r.Status, strings.ReplaceAll(r.Stderr, name, "NAME"))
	}
	for _, name := range []string{"secret", "secret/below", "loop"} {
		assert.Equal(t, said("missing"), said(name), name)
	}
	// A path may also dip into a hidden directory and come back.
	detour := func(name string) string {
		link := f.Symlink(f.Decoy+"/"+name+"/../../home/Projects/app", "via-"+name)
		r := f.Parent().Nest(RO(link)).Probe("list", ".")
		return fmt.Sprint(r.Status, r.Stdout, strings.ReplaceAll(r.Stderr, name, "NAME"))
	}
	assert.Equal(t, detour("missing"), detour("present"))
}

func TestDirectoryMovesWithinAChildSession(t *testing.T) {
	f := NewFixture(t)
	f.Write("from/dir/file", "text")
	f.Mkdir("to")
	f.Parent().Nest(RW(f.Project)).Probe("rename", "from/dir", "to/dir").Answers("ok")
	assert.Equal(t, "text", f.Read("to/dir/file"))
	f.Parent("--children=fs:rw:"+f.Project, "--children=fs:ro:"+BinDir).
		Probe("spawn", ProbePath, "rename", "to/dir", "from/dir").Answers("ok")
	assert.Equal(t, "text", f.Read("from/dir/file"))
}

func TestChildsRecordsReachBothLogs(t *testing.T) {
	f := NewFixture(t)
	r := f.Parent(RO(f.Decoy)).Nest("--audit=inner.jsonl").Probe("read", f.Secret).Answers("ENOENT")
	starts := r.SessionStarts()
	require.Len(t, starts, 2)
	inner := Result{T: t, Records: ReadRecords(t, f.Path("inner.jsonl"))}
	for _, denial := range []Record{r.Blocked("read", f.Secret), inner.Blocked("read", f.Secret)} {
		assert.Equal(t, starts[1].Session, denial.Session)
		assert.Equal(t, starts[0].Session, denial.Parent)
	}
	for _, rec := range inner.Records {
		assert.Equal(t, starts[1].Session, rec.Session, "a child's log has nothing of its parent's")
	}
	last := inner.Records[len(inner.Records)-1]
	require.Equal(t, "end", last.Type)
	assert.Equal(t, 1, *last.Status)
}

// reachesInto are the ways into another process.
func reachesInto(pid any) [][]any {
	entry := func(name string) []any {
		return []any{"join", "/proc/", pid, name, "then", "open", "@1", unix.O_RDONLY | unix.O_NONBLOCK}
	}
	return [][]any{
		{"peek", pid}, Call(unix.SYS_PTRACE, unix.PTRACE_SEIZE, pid), Call(unix.SYS_KILL, pid, int(unix.SIGCONT)),
		entry("/mem"), entry("/environ"), entry("/fd/0"),
	}
}

func TestChildSessionReachesNoParentOrSibling(t *testing.T) {
	f := NewFixture(t)
	// The target is started under $2 and the reach is made under $3. PID stands for the target.
	const script = `
		probe=$1 target=$2 from=$3; shift 3
		"$probe" mkfifo "$TMPDIR/in" then mkfifo "$TMPDIR/out"
		$target "$probe" getpid then wait <"$TMPDIR/in" >"$TMPDIR/out" &
		exec 3>"$TMPDIR/in" 4<"$TMPDIR/out"
		read -r _ pid <&4; read -r _ <&4
		for word; do shift; [ "$word" = PID ] && word=$pid; set -- "$@" "$word"; done
		$from "$probe" "$@" 3>&- 4<&-
		exit # or a shell may exec the last command, and so close the input of the target`
	child := strings.Join([]string{ContainPath, "--quiet", ExecFull, "--"}, " ")
	for _, reach := range reachesInto("PID") {
		run := func(target, from string) Result {
			return f.Parent().Sh(script, append([]string{ProbePath, target, from}, ProbeWords(reach)...)...)
		}
		run("", "").Succeeds()
		for _, target := range []string{"", child} {
			assert.Contains(t, []string{"EPERM", "ENOENT"}, run(target, child).Exits(1).Answer(),
				"%v into %q", reach, target)
		}
	}
}

func TestSiblingSessionsKeepTheirOwnGrants(t *testing.T) {
	f := NewFixture(t)
	f.Write("left/file", "left")
	f.Write("right/file", "right")
	// Each waits until the other runs.
	r := f.Parent().Sh(`
		side() {
			"$1" -q -g "fs:rw:$3" -g fs:rw:flags -- "$2" create "flags/$3" '' then await "flags/$4" then read `+
		`"$3/file" then read "$4/file" >"$3.out"
		}
		"$2" mkdir flags
		side "$1" "$2" left right & side "$1" "$2" right left; wait`, ContainPath, ProbePath).Succeeds()
	assert.Equal(t, "ok\nok\nok left\nENOENT\n", f.Read("left.out"))
	assert.Equal(t, "ok\nok\nok right\nENOENT\n", f.Read("right.out"))
	assert.NotEqual(t, r.Blocked("read", f.Path("left/file")).Session, r.Blocked("read", f.Path("right/file")).Session)
}

func TestDaemonStaysInItsChildSession(t *testing.T) {
	f := NewFixture(t)
	daemon := func(flags ...string) Result {
		child := f.Parent(RO(f.Decoy)).Nest(append(flags, ExecFull, RO(BinDir), RW(f.Project))...)
		// The daemon reads once its parent is gone, and the pipe keeps the command until then.
		return child.Sh(`{ ("$1" setsid then await "$TMPDIR/go" then read "$2" &); : >"$TMPDIR/go"; `+
			`} | while read -r line; do echo "$line"; done`,
			ProbePath, f.Secret)
	}
	daemon().Answers("ENOENT")
	daemon(RO(f.Decoy)).Answers("ok " + SecretText)
}

func TestChildSessionEndsWithItsLauncher(t *testing.T) {
	f := NewFixture(t)
	p := f.Parent().Start("/bin/sh", "-c",
		`"$1" -q -g exec:full -g "fs:ro:$2" -- /bin/sh -c "$3" sh "$2/probe" "$4"; echo ended; read -r _`,
		"sh", ContainPath, BinDir, DaemonScript, f.Tag())
	daemon := p.LingeringPID()
	shell := f.ChildNamed(f.ChildNamed(p.PID(), "(leader)"), "sh")
	require.NoError(t, unix.Kill(f.ChildNamed(shell, "contain"), unix.SIGKILL))
	p.Await("ended")
	f.Eventually("the daemon is gone while the parent session lives", func() bool { return !ProcessExists(daemon) })
	assert.True(t, ProcessExists(shell))
	f.AssertNothingRemains(p.Wait())
}

func TestChildSessionCannotKillItsLauncher(t *testing.T) {
	f := NewFixture(t)
	f.Parent().Nest().Probe(Call(unix.SYS_KILL, "@parent", int(unix.SIGKILL))...).Answers("EPERM").Blocked("signal", "")
}

func TestAnotherSandboxsFailureIsExplained(t *testing.T) {
	f := NewFixture(t)
	// Tools built on namespaces begin like this.
	r := f.Parent().Probe(Call(unix.SYS_UNSHARE, unix.CLONE_NEWUSER|unix.CLONE_NEWNS)...).Answers("EPERM")
	if ImitatedHost != "" {
		r.RefusedByHost()
	} else {
		r.Blocked("unknown", "")
		assert.Contains(t, r.Stderr, "unshare")
	}
	// Those built on a filter alone can narrow themselves.
	f.Parent().Probe("disable", unix.SYS_GETCWD, int(unix.EDOM), "then", "getcwd").Answers("EDOM")
}

func TestToolsBubblewrapsFailureIsExplained(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("bwrap")
	r := f.Parent().Run("bwrap", "--ro-bind", "/", "/", "true").Exits(1)
	// As root it asks for no user namespace.
	if ImitatedHost == "docker" || ImitatedHost == "no-userns" && os.Getuid() != 0 {
		r.RefusedByHost()
		return
	}
	r.Blocked("unknown", "")
	assert.Regexp(t, `unknown +clone +bwrap`, r.Stderr)
}

func TestFailedChildIsNotBlamedOnItsLauncher(t *testing.T) {
	f := NewFixture(t)
	home := f.Mkdir(f.Root + "/hidden-home")
	nested := f.Parent().Env("HOME=" + home).Nest(RW(f.Project))
	assert.Empty(t, nested.Run("/bin/false").Exits(1).Stderr)
	assert.Contains(t, nested.Probe("read", f.Secret).Exits(1).Stderr, "1 operation blocked")
}
