package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// parent is contain with what it takes to start a nested contain and the probe.
func (f *fixture) parent(flags ...string) runner {
	return f.contain(append([]string{execFull, ro(binDir)}, flags...)...)
}

// nest runs the commands in a child session with these flags.
func (r runner) nest(flags ...string) runner {
	r.flags = slices.Concat(r.flags, []string{"--", containPath}, flags)
	return r
}

// sessionStarts returns the start records, outermost first.
func (r result) sessionStarts() []record {
	return slices.DeleteFunc(slices.Clone(r.records), func(rec record) bool { return rec.Type != "start" })
}

func TestChildSessionIsDeniedEachOperationThatItDidNotAskFor(t *testing.T) {
	forEachAttempt(t, func(t *testing.T, f *fixture, a attempt) {
		tree := f.decoy
		unchanged := f.guard(tree)
		r := a.on(tree, f.parent(rw(tree)).nest(rw(f.project))).answers(a.errno())
		child := r.sessionStarts()[1].Session
		r.records = slices.DeleteFunc(r.records, func(rec record) bool { return rec.Session != child || !strings.HasPrefix(rec.path(), f.root) })
		r.blocked(a.operation, "")
		unchanged()
		a.works(a.on(tree, f.parent(rw(tree)).nest(rw(f.project), rw(tree))))
	})
}

func TestKernelHoldsAChildSession(t *testing.T) {
	f := newFixture(t)
	// Under --fast the authorizer never sees a read.
	parent := f.parent("--fast", ro(f.decoy))
	parent.nest().probe("read", f.secret).answers("EACCES")
	parent.nest(ro(f.decoy)).probe("read", f.secret).answers("ok " + secretText)
}

func TestAskingForMoreYieldsTheMeetAndAWarning(t *testing.T) {
	f := newFixture(t)
	unchanged := f.guard(f.decoy)
	greedy := f.parent(ro(f.decoy)).nest(rw(f.root), "--grant=pty:on", "--grant=net:connect:*")
	greedy.probe("read", f.secret).answers("ok " + secretText)
	greedy.probe("create", "file", "text").answers("ok")
	r := greedy.probe("write", f.secret, "new").answers("EACCES")
	for _, dropped := range []string{"fs:rw:" + f.root, "pty:on", "net:connect:*"} {
		assert.Regexp(t, `warning: dropped.*\Q`+dropped+`\E`, r.stderr)
		assert.False(t, slices.ContainsFunc(r.sessionStarts()[1].Grant, func(g grantedFacet) bool { return g.Spec == dropped }), dropped)
	}
	unchanged()
	assert.Empty(t, f.parent().nest(rw(f.project)).probe("args").succeeds().stderr, "asking for no more gets no warning")
}

func TestNestingGoesDeepAndThenRefuses(t *testing.T) {
	f := newFixture(t)
	// Each level keeps one directory less.
	const depth = 9
	r, dir := f.parent(), f.project
	for range depth - 1 {
		dir = f.mkdir(dir + "/d")
		r = r.nest("--quiet", execFull, ro(binDir), rw(dir))
	}
	r.probe("create", dir+"/file", "text").answers("ok")
	denied := r.probe("create", dir+"/../file", "text").answers("EACCES")
	assert.NoFileExists(t, dir+"/../file")
	starts := denied.sessionStarts()
	require.Len(t, starts, depth)
	for i := 1; i < depth; i++ {
		assert.Equal(t, starts[i-1].Session, starts[i].Parent)
	}

	for range 17 - depth {
		r = r.nest("--quiet", execFull, ro(binDir), rw(dir))
	}
	assert.Contains(t, r.probe("create", dir+"/deep", "text").exits(125).stderr, "nested too deep")
	assert.NoFileExists(t, dir+"/deep")
}

func TestNestingNeedsNoEnvironment(t *testing.T) {
	f := newFixture(t)
	// exec-as passes no variable on.
	cleared := func(flags ...any) result {
		argv := append([]any{"exec-as", containPath, "contain"}, flags...)
		return f.parent(ro(f.decoy)).probe(append(argv, "--", probePath, "read", f.secret)...)
	}
	assert.Len(t, cleared().answers("ENOENT").sessionStarts(), 2)
	cleared(ro(f.decoy)).answers("ok " + secretText)
}

func TestNestingNeedsAnExecFacet(t *testing.T) {
	f := newFixture(t)
	f.contain(ro(binDir)).nest().probe("args").exits(126).blocked("execute", probePath)
	f.contain(allowlist(probePath)).nest().probe("args").succeeds()
}

func TestChildSessionNarrowsExec(t *testing.T) {
	f := newFixture(t)
	spawn := []any{"spawn", probePath, "args"}
	f.parent().nest().probe(spawn...).answers("EACCES").blocked("execute", probePath)
	f.parent().nest(allowlist(containPath)).probe(spawn...).answers("EACCES")
	f.parent().nest(allowlist(probePath)).probe(spawn...).succeeds()
	f.parent().nest(argvExact(probePath + " args")).probe(spawn...).succeeds()
	f.parent().nest(argvExact(probePath + " args")).probe(append(spawn, "more")...).answers("EACCES")

	listed := f.contain(ro(binDir), allowlist(probePath)).nest(execFull, ro(binDir))
	listed.probe(spawn...).succeeds()
	listed.probe("spawn", containPath, "--version").answers("EACCES")
}

func TestChildSessionKeepsItsParentsPins(t *testing.T) {
	f := newFixture(t)
	f.writeProgram("planted/probe", f.read(probePath))
	parent := f.contain(allowlist("probe," + probePath)).env("PATH=" + binDir)
	child := parent.nest(allowlist("probe"), ro(f.project), ro(binDir))
	child.flags = slices.Insert(child.flags, 0, "--env=PATH="+f.path("planted"))
	child.probe("exec-as", f.path("planted/probe"), "probe", "args").answers("EACCES")
	child.probe("exec-as", probePath, "probe", "args").succeeds()
}

func TestChildSessionNarrowsTerminals(t *testing.T) {
	f := newFixture(t)
	const pty = "--grant=pty:on"
	f.parent(pty).nest(pty).probe("tty-pair").succeeds()
	f.parent(pty).nest().probe("tty-pair").answers("EACCES").blocked("pty", "")
	assert.Contains(t, f.parent(pty).nest().probe("tty-pair").stderr, "--grant pty:on")
	f.parent().nest(pty).probe("tty-pair").answers("EACCES")
}

func TestNoFlagOfAChildWeakensTheParent(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Link(f.secret, f.path("linked")))

	r := f.parent().nest("--fast").probe("stat", f.secret).answers("ENOENT")
	assert.Contains(t, r.stderr, "parent's mode")
	f.parent(fast, noView).nest(fast).probe("stat", f.secret).succeeds()

	r = f.parent().nest(rw(f.project), "--hardlinks=allow").probe("read", "linked").exits(1)
	assert.Contains(t, r.stderr, "still applies")
	assert.NotContains(t, r.stdout, secretText)
	f.parent("--hardlinks=allow").nest(rw(f.project), "--hardlinks=allow").probe("read", "linked").answers("ok " + secretText)
}

func TestSymlinkDoesNotWidenAChild(t *testing.T) {
	f := newFixture(t)
	link := f.symlink(f.decoy, "link")
	f.parent().nest(rw(link)).probe("read", link+"/secret").answers("ENOENT")
	f.parent().nest(rw(link)).probe("read", f.secret).answers("ENOENT")
	f.parent(ro(f.decoy)).nest(rw(link)).probe("read", link+"/secret").answers("ok " + secretText)
}

func TestRequestTellsNothingOfWhatTheParentHides(t *testing.T) {
	f := newFixture(t)
	f.symlink("loop", f.decoy+"/loop")
	f.mkdir(f.decoy + "/present")
	said := func(name string) string {
		r := f.parent().nest(ro(f.project), ro(f.decoy+"/"+name)).probe("args")
		return fmt.Sprint(r.status, strings.ReplaceAll(r.stderr, name, "NAME"))
	}
	for _, name := range []string{"secret", "secret/below", "loop"} {
		assert.Equal(t, said("missing"), said(name), name)
	}
	// A path may also dip into a hidden directory and come back.
	detour := func(name string) string {
		link := f.symlink(f.decoy+"/"+name+"/../../home/Projects/app", "via-"+name)
		r := f.parent().nest(ro(link)).probe("list", ".")
		return fmt.Sprint(r.status, r.stdout, strings.ReplaceAll(r.stderr, name, "NAME"))
	}
	assert.Equal(t, detour("missing"), detour("present"))
}

func TestDirectoryMovesWithinAChildSession(t *testing.T) {
	f := newFixture(t)
	f.write("from/dir/file", "text")
	f.mkdir("to")
	f.parent().nest(rw(f.project)).probe("rename", "from/dir", "to/dir").answers("ok")
	assert.Equal(t, "text", f.read("to/dir/file"))
	f.parent("--children=fs:rw:"+f.project, "--children=fs:ro:"+binDir).probe("spawn", probePath, "rename", "to/dir", "from/dir").answers("ok")
	assert.Equal(t, "text", f.read("from/dir/file"))
}

func TestChildsRecordsReachBothLogs(t *testing.T) {
	f := newFixture(t)
	r := f.parent(ro(f.decoy)).nest("--audit=inner.jsonl").probe("read", f.secret).answers("ENOENT")
	starts := r.sessionStarts()
	require.Len(t, starts, 2)
	inner := result{t: t, records: readRecords(t, f.path("inner.jsonl"))}
	for _, denial := range []record{r.blocked("read", f.secret), inner.blocked("read", f.secret)} {
		assert.Equal(t, starts[1].Session, denial.Session)
		assert.Equal(t, starts[0].Session, denial.Parent)
	}
	for _, rec := range inner.records {
		assert.Equal(t, starts[1].Session, rec.Session, "a child's log has nothing of its parent's")
	}
	last := inner.records[len(inner.records)-1]
	require.Equal(t, "end", last.Type)
	assert.Equal(t, 1, *last.Status)
}

// reachesInto are the ways into another process.
func reachesInto(pid any) [][]any {
	entry := func(name string) []any {
		return []any{"join", "/proc/", pid, name, "then", "open", "@1", unix.O_RDONLY | unix.O_NONBLOCK}
	}
	return [][]any{
		{"peek", pid}, call(unix.SYS_PTRACE, unix.PTRACE_SEIZE, pid), call(unix.SYS_KILL, pid, int(unix.SIGCONT)),
		entry("/mem"), entry("/environ"), entry("/fd/0"),
	}
}

// probeWords spells out arguments as the runner's probe does.
func probeWords(args []any) (words []string) {
	for _, arg := range args {
		words = append(words, fmt.Sprint(arg))
	}
	return words
}

func TestChildSessionReachesNoParentOrSibling(t *testing.T) {
	f := newFixture(t)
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
	child := strings.Join([]string{containPath, "--quiet", execFull, "--"}, " ")
	for _, reach := range reachesInto("PID") {
		run := func(target, from string) result {
			return f.parent().sh(script, append([]string{probePath, target, from}, probeWords(reach)...)...)
		}
		run("", "").succeeds()
		for _, target := range []string{"", child} {
			assert.Contains(t, []string{"EPERM", "ENOENT"}, run(target, child).exits(1).answer(), "%v into %q", reach, target)
		}
	}
}

func TestSiblingSessionsKeepTheirOwnGrants(t *testing.T) {
	f := newFixture(t)
	f.write("left/file", "left")
	f.write("right/file", "right")
	// Each waits until the other runs.
	r := f.parent().sh(`
		side() {
			"$1" -q -g "fs:rw:$3" -g fs:rw:flags -- "$2" create "flags/$3" '' then await "flags/$4" then read "$3/file" then read "$4/file" >"$3.out"
		}
		"$2" mkdir flags
		side "$1" "$2" left right & side "$1" "$2" right left; wait`, containPath, probePath).succeeds()
	assert.Equal(t, "ok\nok\nok left\nENOENT\n", f.read("left.out"))
	assert.Equal(t, "ok\nok\nok right\nENOENT\n", f.read("right.out"))
	assert.NotEqual(t, r.blocked("read", f.path("left/file")).Session, r.blocked("read", f.path("right/file")).Session)
}

func TestDaemonStaysInItsChildSession(t *testing.T) {
	f := newFixture(t)
	daemon := func(flags ...string) result {
		child := f.parent(ro(f.decoy)).nest(append(flags, execFull, ro(binDir), rw(f.project))...)
		// The daemon reads once its parent is gone, and the pipe keeps the command until then.
		return child.sh(`{ ("$1" setsid then await "$TMPDIR/go" then read "$2" &); : >"$TMPDIR/go"; } | while read -r line; do echo "$line"; done`,
			probePath, f.secret)
	}
	daemon().answers("ENOENT")
	daemon(ro(f.decoy)).answers("ok " + secretText)
}

func TestChildSessionEndsWithItsLauncher(t *testing.T) {
	f := newFixture(t)
	p := f.parent().start("/bin/sh", "-c", `"$1" -q -g exec:full -g "fs:ro:$2" -- /bin/sh -c "$3" sh "$2/probe" "$4"; echo ended; read -r _`,
		"sh", containPath, binDir, daemonScript, f.tag())
	daemon := p.lingerer()
	shell := f.childNamed(f.childNamed(p.pid(), "(leader)"), "sh")
	require.NoError(t, unix.Kill(f.childNamed(shell, "contain"), unix.SIGKILL))
	p.await("ended")
	f.eventually("the daemon is gone while the parent session lives", func() bool { return !processExists(daemon) })
	assert.True(t, processExists(shell))
	f.assertNothingRemains(p.wait())
}

func TestChildSessionCannotKillItsLauncher(t *testing.T) {
	f := newFixture(t)
	f.parent().nest().probe(call(unix.SYS_KILL, "@parent", int(unix.SIGKILL))...).answers("EPERM").blocked("signal", "")
}

func TestAnotherSandboxsFailureIsExplained(t *testing.T) {
	f := newFixture(t)
	// Tools built on namespaces begin like this.
	r := f.parent().probe(call(unix.SYS_UNSHARE, unix.CLONE_NEWUSER|unix.CLONE_NEWNS)...).answers("EPERM")
	if imitatedHost != "" {
		r.refusedByHost()
	} else {
		r.blocked("unknown", "")
		assert.Contains(t, r.stderr, "unshare")
	}
	// Those built on a filter alone can narrow themselves.
	f.parent().probe("disable", unix.SYS_GETCWD, int(unix.EDOM), "then", "getcwd").answers("EDOM")
}

func TestToolsBubblewrapsFailureIsExplained(t *testing.T) {
	f := newFixture(t)
	f.needTools("bwrap")
	r := f.parent().run("bwrap", "--ro-bind", "/", "/", "true").exits(1)
	// As root it asks for no user namespace.
	if imitatedHost == "docker" || imitatedHost == "no-userns" && os.Getuid() != 0 {
		r.refusedByHost()
		return
	}
	r.blocked("unknown", "")
	assert.Regexp(t, `unknown +clone +bwrap`, r.stderr)
}
