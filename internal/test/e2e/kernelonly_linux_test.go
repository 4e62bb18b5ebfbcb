package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
)

const kernelOnly = "--kernel-only"

// holders returns who, by contain's own account, holds each operation in a mode on this kernel.
func (f *fixture) holders(mode string) map[string]string {
	f.t.Helper()
	p := f.contain(mode).start(probePath, "args")
	p.wait().succeeds()
	var start struct {
		HeldBy map[string]string `json:"held_by"`
	}
	require.NoError(f.t, json.NewDecoder(strings.NewReader(f.read(p.log))).Decode(&start))
	return start.HeldBy
}

// closedByKernelOnly returns the errno of an attempt that no grant admits in that mode, or "".
func (a attempt) closedByKernelOnly() string {
	switch {
	case a.name == "openat2":
		return "ENOSYS"
	case strings.Contains(a.name, "chown"), a.name == "setxattr", a.name == "removexattr":
		return "EPERM"
	case strings.Contains(a.name, "truncat") && landlock.Probe() < landlock.Truncate:
		return "EACCES"
	}
	return ""
}

func TestHoldersOfFileOperationsAreWhoTheTableSays(t *testing.T) {
	holders := newSerialFixture(t).holders(kernelOnly)
	forEachAttempt(t, func(t *testing.T, f *fixture, a attempt) {
		unchanged := f.guard(f.decoy)
		switch closed, holder := a.closedByKernelOnly(), holders[a.operation]; {
		case closed != "":
			a.on(f.decoy, f.contain(kernelOnly, rw(f.decoy))).answers(closed)
			unchanged()
		case holder == "kernel":
			r := a.on(f.decoy, f.contain(kernelOnly))
			// Landlock refuses some links as it would across mounts.
			if a.operation != "link" || r.answer() != "EXDEV" {
				r.answers("EACCES")
			}
			assert.Empty(t, r.decisions("", ""), "nobody saw it")
			unchanged()
			a.works(a.on(f.decoy, f.contain(kernelOnly, rw(f.decoy))))
		default:
			require.Equal(t, "nobody", holder)
			a.works(a.on(f.decoy, f.contain(kernelOnly)))
		}
	})
}

func TestHoldersOfOtherOperationsAreWhoTheTableSays(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--fast", kernelOnly} {
		t.Run(mode, func(t *testing.T) {
			f := netFixture{fixture: newFixture(t)}
			holders, bystander := f.holders(mode), f.bystander()
			for operation, args := range map[string][]any{
				"read":         {"read", f.secret},
				"metadataRead": {"stat", f.secret},
				"open":         {"open", f.secret, unix.O_PATH},
				"execute":      {"spawn", probePath, "args"},
				"connect":      {"greeting", f.loopbackGreeter("outside").address},
				"listen":       {"greet", "127.0.0.1:0"},
				"pty":          {"open", "/dev/ptmx", unix.O_RDWR | unix.O_NOCTTY},
				"signal":       aimedAt(bystander.pid())["kill"],
				"unknown":      call(unix.SYS_NAME_TO_HANDLE_AT, unix.AT_FDCWD, "str:.", "words:128", "buf", 0),
			} {
				r := f.contain(mode).probe(args...)
				require.Contains(t, holders, operation)
				if holders[operation] == "nobody" {
					r.succeeds()
					continue
				}
				assert.Regexp(t, `^(EACCES|EPERM|ENOENT)$`, r.answer(), "%v", r)
				assert.NotRegexp(t, `^(EACCES|EPERM|ENOENT)$`, f.outside().probe(args...).answer(), "the control of %s", operation)
			}
			bystander.wait().succeeds()
		})
	}
}

func TestKernelOnlyNamesWhatItGivesUp(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Link(f.secret, f.path("linked")))
	r := f.contain(kernelOnly, "--quiet").probe("read", "linked").answers("ok " + secretText)
	f.contain(kernelOnly).probe("read", "/proc/1/cmdline").succeeds()
	for _, named := range []string{"metadata reads", "mode and times", "hard links", "/proc", "Unix sockets", "/dev/shm", "ptys", "System V", "#!"} {
		assert.Contains(t, r.stderr, named)
	}
	assert.Equal(t, landlock.Probe() < landlock.Scopes, strings.Contains(r.stderr, "signals"), "%v", r)
	assert.Equal(t, landlock.Probe() < landlock.Truncate, strings.Contains(r.stderr, "truncate"), "%v", r)
}

func TestKernelOnlyClosesWhatOnlyTheAuthorizerHolds(t *testing.T) {
	f := netFixture{fixture: newFixture(t)}
	server := f.greeter("unix", f.path("socket"), "outside")
	abstract := f.greeter("unix", "@"+f.root, "outside")
	pid := f.bystander().pid()
	widest := f.contain(kernelOnly, execFull, "--grant=pty:on", mayConnect("*"), mayListen("*"))
	f.write("file", "text")
	for _, args := range [][]any{
		{"dial-unix", server.address}, {"dial-unix", abstract.address}, {"datagram-pair"},
		{"open", "/dev/shm", unix.O_TMPFILE | unix.O_RDWR}, {"open", "/dev/ptmx", unix.O_RDWR | unix.O_NOCTTY},
		{"chmod", "file", 0o4755}, {"open", "file", unix.O_ACCMODE}, {"peek", pid},
		aimedAt(pid)["prlimit"], aimedAt(pid)["setpriority"], aimedAt(pid)["ioprio_set"], aimedAt(pid)["sched_setaffinity"],
	} {
		r := widest.probe(args...)
		assert.Regexp(t, `^(EACCES|EPERM)$`, r.answer(), "%v", r)
		f.outside().probe(args...).succeeds()
	}
	assert.Equal(t, 1, server.visits(), "the control alone")
	assert.Equal(t, 1, abstract.visits(), "the control alone")
	widest.probe(call(unix.SYS_SHMGET, unix.IPC_PRIVATE, 0, 0)...).answers("EPERM")
	widest.probe(aimedAt(pid)["ptrace"]...).answers("EPERM")
	widest.probe("read", "/proc/1/environ").answers("EACCES")

	// What a process does to itself stays open.
	own := aimedAt(0)
	widest.probe(steps(own["prlimit"], own["setpriority"], own["ioprio_set"], own["sched_setaffinity"])...).succeeds()
}

func TestKernelOnlyGrantsAllHostsOrNone(t *testing.T) {
	f := netFixture{fixture: newFixture(t)}
	server := f.loopbackGreeter("outside")
	udp, listenUnbound := call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, 0), steps(newTCPSocket, call(unix.SYS_LISTEN, "@1", 1))
	closed, listens, connects := f.contain(kernelOnly), f.contain(kernelOnly, mayListen("*")), f.contain(kernelOnly, mayConnect("*"))
	for _, r := range []runner{closed, listens} {
		r.probe("greeting", server.address).answers("EACCES")
		r.probe(udp...).answers("EACCES")
	}
	listens.probe(steps(newTCPSocket, []any{"fast-open", "@1", server.address})...).answers("ENOTSUP")
	assert.Zero(t, server.visits())
	connects.probe("greeting", server.address).answers("ok outside")
	connects.probe(udp...).succeeds()

	connects.probe(listenUnbound...).answers("EACCES")
	connects.probe("greet", "127.0.0.1:0").answers("EACCES")
	listens.probe("greet", "127.0.0.1:0").succeeds()
}

func TestKernelOnlyGrantsAllProgramsOrNone(t *testing.T) {
	f := newFixture(t)
	for _, args := range [][]any{{"exec", probePath, "args"}, {"spawn", probePath, "args"}, {"exec-fd", probePath, "probe", "args"}} {
		f.contain(kernelOnly).probe(args...).answers("EACCES")
		f.contain(kernelOnly, execFull).probe(args...).answers("ok []")
	}
	program := f.writeProgram(f.decoy+"/program", "#!/bin/sh\necho ran\n")
	f.contain(kernelOnly, execFull).probe("exec", program).answers("EACCES")
	f.contain(kernelOnly).run(program).answers("ran")

	script := f.writeProgram("script", "#!/usr/bin/env sh\necho ran\n")
	f.contain(kernelOnly).run(script).exits(126).prints("")
	f.contain(kernelOnly, execFull).run(script).answers("ran")
}

func TestKernelOnlyRefusesAGrantThatNeedsTheAuthorizer(t *testing.T) {
	f := netFixture{fixture: newFixture(t)}
	socket := f.greeter("unix", f.decoy+"/socket", "outside").address
	for _, flag := range []string{
		allowlist("sh"), argvExact("sh -c :"), mayConnect("127.0.0.1:1"), mayConnect("*:443"), mayListen("127.0.0.1"),
		rw(socket), "--children=fs:ro:" + f.project,
	} {
		r := f.contain(kernelOnly, flag).probe("create", "ran", "text").exits(125)
		assert.Contains(t, r.stderr, "needs the authorizer")
		assert.NoFileExists(t, f.path("ran"))
		f.contain(flag).probe("args").succeeds()
	}
	nested := f.contain(kernelOnly, execFull).run(containPath, "--", probePath, "args").exits(125)
	assert.Contains(t, nested.stderr, "no supervisor")
}

func TestKernelOnlyDoesAJobAndEndsIt(t *testing.T) {
	f := newFixture(t)
	f.needTools("tar")
	defer f.guard(f.decoy)()
	r := f.contain(kernelOnly, execFull, ro(binDir)).sh(`set -e
		mkdir -p src/a "$TMPDIR/work"; echo 'echo built' >src/a/tool; chmod +x src/a/tool
		tar -cf "$TMPDIR/src.tar" src; tar -C "$TMPDIR/work" --no-same-owner -xf "$TMPDIR/src.tar"; mv "$TMPDIR/work/src" copy
		ln -s "$1" keys; if cat keys/secret || echo x >keys/new; then exit 1; fi
		sh copy/a/tool >/dev/stdout; rm -r src
		"$2" background "$2" linger`, f.decoy, probePath).succeeds()
	assert.Contains(t, r.stdout, "built\n")
	assert.NotContains(t, r.stdout, secretText)
	assert.Len(t, f.snapshot(f.root+"/tmp"), 1, "the temporary directory is left")
	f.contain(kernelOnly, "--timeout=100ms").probe("linger").exits(124)
}

func TestToolsKernelOnlyMainJob(t *testing.T) {
	f := newFixture(t)
	f.needTools("git", "make", "gcc")
	defer f.guard(f.decoy)()
	f.write(f.home+"/.gitconfig", "[user]\nname = "+secretText+"\n")
	f.write("main.c", "#include <stdio.h>\nint main(void) { return puts(\"built\") < 0; }\n")
	f.write("Makefile", "main: main.c\n\tgcc -o $@ $<\n")
	f.contain(kernelOnly, execFull).sh(`set -e
		git init -q; git add .; git -c user.name=test -c user.email=test@example.invalid commit -qm first
		make -s; ./main; git status --short; ! cat "$1"`, f.secret).succeeds().prints("built\n?? main\n")
}
