package e2e

import (
	"debug/elf"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func allowlist(entries string) string { return "--grant=exec:allowlist:" + entries }
func argvExact(line string) string    { return "--grant=exec:argv-exact:" + line }

// installed puts a copy of the probe in a directory that the project's grant does not cover.
func (f *fixture) installed(name string) string {
	return f.writeProgram(f.root+"/bin/"+name, f.read(probePath))
}

// withPrograms is contain with that directory readable, and first on PATH.
func (f *fixture) withPrograms(flags ...string) runner {
	bin := f.mkdir(f.root + "/bin")
	return f.contain(append([]string{ro(bin)}, flags...)...).env("PATH=" + bin + ":" + systemPath)
}

func TestAllowlistAdmitsOnlyThePinnedFileUnderItsName(t *testing.T) {
	f := newFixture(t)
	tool, other := f.installed("tool"), f.installed("other")
	impostor := f.writeProgram("tool", f.read(probePath))
	const decoy = "ran"
	for name, route := range map[string][]any{
		"its full path":             {"exec-as", tool, tool},
		"another name":              {"exec-as", tool, "other"},
		"another file of that name": {"exec-as", impostor, "tool"},
		"another program":           {"exec-as", other, "tool"},
		"another by descriptor":     {"exec-fd", other, "tool"},
		"an empty name":             {"exec-as", tool, ""},
	} {
		route = append(route, "tty-flood", 1)
		r := f.withPrograms(allowlist("tool")).probe(route...).prints("EACCES\n")
		r.blocked("execute", route[1].(string))
		assert.Contains(t, f.withPrograms(execFull).probe(route...).stdout, "a line of output", name)
	}
	listed := f.withPrograms(allowlist("tool"))
	listed.probe("exec-as", tool, "tool", "join", decoy).answers("ok ran")
	listed.probe("exec-fd", tool, "tool", "join", decoy).answers("ok ran")
	listed.probe("exec-memfd", tool, "tool", "join", decoy).prints("EACCES\n").blocked("execute", "")
	f.outside().probe("exec-memfd", tool, "tool", "join", decoy).answers("ok ran")
	listed.probe("exec-as", tool).prints("EACCES\n").blocked("execute", tool)
	assert.NotEqual(t, "EACCES", f.withPrograms(execFull).probe("exec-as", tool).answer())
}

func TestAllowlistIgnoresAChangedPath(t *testing.T) {
	f := newFixture(t)
	f.installed("tool")
	impostor := f.writeProgram("early/tool", "#!/bin/sh\necho impostor\n")
	const script = `PATH=$PWD/early; tool`
	f.withPrograms(allowlist("tool")).sh(script).prints("").exits(126).blocked("execute", impostor)
	f.withPrograms(execFull).sh(script).prints("impostor\n")
}

func TestAllowlistHoldsForAGrandchild(t *testing.T) {
	f := newFixture(t)
	tool, other := f.installed("tool"), f.installed("other")
	chain := []any{"spawn", tool, "spawn", tool, "spawn", other, "join", "ran"}
	r := f.withPrograms(allowlist(tool)).probe(chain...).prints("EACCES\n")
	r.blocked("execute", other)
	f.withPrograms(append(f.pasted(r, "execute"), allowlist(tool))...).probe(chain...).answers("ok ran")
}

func TestAllowlistAdmitsOneNameOfAMultiCallBinary(t *testing.T) {
	f := newFixture(t)
	binary := f.installed("multi")
	f.symlink("multi", f.root+"/bin/list")
	f.symlink("multi", f.root+"/bin/fetch")
	const script = `list join listed; fetch join fetched`
	r := f.withPrograms(allowlist("list")).sh(script).prints("ok listed\n")
	assert.Equal(t, "exec:allowlist:fetch", r.blocked("execute", binary).Policy.Suggestion)
	f.withPrograms(allowlist("list,fetch")).sh(script).prints("ok listed\nok fetched\n")
}

func TestArgvExactAdmitsOneCommandLine(t *testing.T) {
	f := newFixture(t)
	tool := f.installed("tool")
	exact := argvExact("tool args status")
	f.withPrograms(exact).sh(`tool args status`).answers(`ok ["status"]`)
	for _, line := range []string{`tool args push`, `tool args`, `tool args status ''`, `tool 'args status'`, `tool args "it's"`} {
		r := f.withPrograms(exact).sh(line).prints("").exits(126)
		assert.Contains(t, r.blocked("execute", tool).Policy.Suggestion, "exec:argv-exact:")
		assert.NotEqual(t, 126, f.withPrograms(append(f.pasted(r, "execute"), exact)...).sh(line).status, line)
	}
}

func TestAllowedScriptBringsItsInterpreterAndNoMore(t *testing.T) {
	f := newFixture(t)
	f.installed("interpreter")
	f.installed("other")
	f.writeProgram(f.root+"/bin/direct", "#!/bin/sh\necho direct $1\nother join ran\n")
	listed := f.withPrograms(allowlist("direct"))
	listed.sh(`direct one`).prints("direct one\n").blocked("execute", f.root+"/bin/other")
	listed.sh(`/bin/sh -c 'echo ran'`).prints("").exits(126)
}

func TestToolsEnvHopReachesOnlyThePinnedInterpreter(t *testing.T) {
	f := newFixture(t)
	f.needTools("/usr/bin/env")
	f.writeProgram(f.root+"/bin/hop", "#!/usr/bin/env sh\necho hopped $1\n")
	f.writeProgram(f.root+"/bin/split", "#!/usr/bin/env -S A=b sh -e\necho split $A\n")
	impostor := f.writeProgram("early/sh", "#!/bin/sh\necho impostor\n")
	listed := f.withPrograms(allowlist("hop,split"))
	assert.Empty(t, listed.sh(`hop one; split`).prints("hopped one\nsplit b\n").stderr)
	listed.sh(`sh -c 'echo ran'; env true`).prints("").exits(126)
	const redirected = `PATH=$PWD/early:$1; hop`
	listed.sh(redirected, f.root+"/bin").prints("").blocked("execute", impostor)
	f.withPrograms(execFull).sh(redirected, f.root+"/bin").prints("impostor\n")

	shim := f.writeProgram(f.root+"/bin/shim", "#!/bin/sh\necho shim\n")
	f.writeProgram(f.root+"/bin/shimmed", "#!/usr/bin/env shim\n")
	f.symlink(shim, "early/shim")
	f.withPrograms(allowlist("shimmed")).sh(`shimmed`).prints("shim\n")
	f.withPrograms(allowlist("shimmed")).sh(`PATH=$PWD/early:$PATH; shimmed`).blocked("execute", shim)
}

func TestAllowedScriptIsNotReachedThroughTheCommandsSymlink(t *testing.T) {
	f := newFixture(t)
	script := f.writeProgram(f.root+"/bin/script", "#!/bin/sh\necho ran\n")
	link := f.symlink(script, "link")
	r := f.withPrograms(allowlist("script")).probe("exec-as", link, "script").prints("EACCES\n")
	r.blocked("execute", script)
	f.withPrograms(f.pasted(r, "execute")...).probe("exec-as", link, "script").prints("ran\n")
	f.withPrograms(allowlist("script")).probe("exec-as", script, "script").prints("ran\n")
	// The user may name the link, and is told what that allows.
	assert.Contains(t, f.withPrograms(allowlist("./link")).sh(`./link`).prints("ran\n").stderr, "can overwrite")
}

func TestRelativeEntryNamesOneFile(t *testing.T) {
	f := newFixture(t)
	f.writeProgram("run", "#!/bin/sh\necho top\n")
	nested := f.writeProgram("sub/run", "#!/bin/sh\necho nested\n")
	const script = `./run; cd sub; ./run`
	f.contain(allowlist("./run")).sh(script).prints("top\n").blocked("execute", nested)
	f.contain(execFull).sh(script).prints("top\nnested\n")
}

func TestEntryMayNameAProgramThatIsNotBuiltYet(t *testing.T) {
	f := newFixture(t)
	p := f.contain(allowlist("./out/built")).start("/bin/sh", "-c", `echo ready; read line; ./out/built join ran`).await("ready")
	f.writeProgram("out/built", f.read(probePath))
	assert.Contains(t, p.wait().answers("ok ran").stderr, "can overwrite")
}

func TestEntriesAreCheckedAtLaunch(t *testing.T) {
	f := newFixture(t)
	tool := f.installed("tool")
	assert.Contains(t, f.withPrograms(allowlist("absent")).sh(`echo ran`).prints("").exits(125).stderr, `"absent" is not on PATH`)
	assert.Empty(t, f.withPrograms(allowlist("tool")).sh(`:`).succeeds().stderr)
	assert.Contains(t, f.withPrograms(allowlist("tool"), rw(tool)).sh(`:`).succeeds().stderr, "can overwrite")
}

func TestSearchAlongPathIsNotReported(t *testing.T) {
	f := newFixture(t)
	f.installed("tool")
	r := f.withPrograms(allowlist("tool")).sh(`PATH=$1:$PWD:/absent:$PATH; tool join ran; (exec tool join again)`, f.decoy)
	assert.Empty(t, r.prints("ok ran\nok again\n").stderr)
}

func TestAllowlistKeepsDebuggersOut(t *testing.T) {
	f := newFixture(t)
	tool := f.installed("tool")
	child := []any{"background", tool, "wait"}
	for _, attempt := range [][]any{
		steps(child, call(unix.SYS_PTRACE, unix.PTRACE_SEIZE, "@1", 0, 0)),
		steps(child, call(unix.SYS_PROCESS_VM_WRITEV, "@1", 0, 0, 0, 0, 0)),
	} {
		f.withPrograms(allowlist(tool)).probe(attempt...).answers("EPERM")
		f.withPrograms(execFull).probe(attempt...).answers("ok 0")
	}
	memory := steps(child, []any{"join", "/proc/", "@1", "/mem"}, []any{"tty-open", "@2"})
	f.withPrograms(allowlist(tool)).probe(memory...).answers("EACCES")
	f.outside().probe(memory...).succeeds()
}

func TestAllowlistLetsNoProcessMoveAnothersDirectory(t *testing.T) {
	f := newFixture(t)
	attempt := call(unix.SYS_CLONE, unix.CLONE_FS|unix.CLONE_SIGHAND) // which the kernel finds invalid
	r := f.contain(allowlist("sh")).probe(attempt...).answers("EPERM")
	f.contain(f.pasted(r, "signal")...).probe(attempt...).answers("EINVAL")
}

func TestToolsLoaderStartsNoProgram(t *testing.T) {
	f := newFixture(t)
	binary, err := elf.Open("/bin/echo")
	require.NoError(t, err)
	defer binary.Close()
	section := binary.Section(".interp")
	f.need(section != nil, "a dynamically linked /bin/echo")
	name, err := section.Data()
	require.NoError(t, err)
	loader := strings.TrimRight(string(name), "\x00")

	f.contain(allowlist("echo")).probe("exec-as", loader, "echo", "/bin/echo", "ran").prints("EACCES\n").blocked("execute", "")
	f.contain(execFull).probe("exec-as", loader, "echo", "/bin/echo", "ran").prints("ran\n")
	assert.Contains(t, f.contain(allowlist(loader)).sh(`:`).exits(125).stderr, "dynamic loader")
}

func TestToolsGitUnderAnAllowlist(t *testing.T) {
	f := newFixture(t)
	f.needTools("git")
	f.outside().sh(`git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first`).succeeds()
	f.write("new", "")
	f.contain(allowlist("git,ls")).sh(`git status -s && ls`).prints("?? new\nnew\n")
	f.contain(allowlist("git,ls")).sh(`"$(command -v git)" status`).prints("").exits(126)
	f.contain(argvExact("git status")).sh(`git status >/dev/null && git push`).exits(126).blocked("execute", "")

	r := f.contain(allowlist("git")).sh(`git gc -q`)
	helper := r.blocked("execute", "").Policy.Suggestion
	assert.Regexp(t, `^exec:allowlist:/.*/git$`, helper)
	assert.Contains(t, r.stderr, helper)
	f.contain(allowlist("git"), "--grant="+helper).sh(`git gc -q`).succeeds()
}

func TestToolsBusyboxStartsUnderOneName(t *testing.T) {
	f := newFixture(t)
	f.needTools("busybox")
	busybox := f.outside().sh(`command -v busybox`).answer()
	f.symlink(busybox, f.root+"/bin/basename")
	f.symlink(busybox, f.root+"/bin/touch")
	const script = `basename /a/b; touch made; busybox touch made`
	f.withPrograms(allowlist("basename")).sh(script).prints("b\n")
	assert.NoFileExists(t, f.path("made"))
	f.withPrograms(allowlist("basename,touch")).sh(script)
	assert.NoError(t, os.Remove(f.path("made")))
}

func TestToolsDebuggersWorkUnderExecFull(t *testing.T) {
	f := newFixture(t)
	f.needTools("gdb", "strace")
	traced := f.contain(execFull).run("strace", "-f", "-e", "trace=execve", "/bin/sh", "-c", "/bin/echo ran; :").prints("ran\n").succeeds()
	assert.Contains(t, traced.stderr, `execve("/bin/echo"`)
	debugged := f.contain(execFull).run("gdb", "-nx", "-batch", "-ex", "catch syscall write", "-ex", "run", "-ex", "delete", "-ex", "continue",
		"--args", "/bin/echo", "ran").succeeds()
	assert.Regexp(t, `(?s)call to syscall write.*ran\n.*exited normally`, debugged.stdout, "%v", debugged)
}
