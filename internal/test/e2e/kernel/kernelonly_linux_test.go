package kernel

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
	. "github.com/contain/contain/internal/test/e2e/harness"
	"github.com/contain/contain/internal/test/landlocktest"
)

// holders returns what enforces each operation in a mode on this kernel, according to contain's own report.
func holders(f *Fixture, mode string) map[string]string {
	f.T.Helper()
	p := f.Contain(mode).Start(ProbePath, "args")
	p.Wait().Succeeds()
	var start struct {
		HeldBy map[string]string `json:"held_by"`
	}
	require.NoError(f.T, json.NewDecoder(strings.NewReader(f.Read(p.Log))).Decode(&start))
	return start.HeldBy
}

// closedByKernelOnly returns the errno of an attempt that no grant admits in that mode, or "".
func closedByKernelOnly(a Attempt) string {
	switch {
	case a.Name == "openat2":
		return "ENOSYS"
	case strings.Contains(a.Name, "chown"), a.Name == "setxattr", a.Name == "removexattr":
		return "EPERM"
	case strings.Contains(a.Name, "truncat") && landlocktest.ABI() < landlock.Truncate:
		return "EACCES"
	}
	return ""
}

func TestHoldersOfFileOperationsAreWhoTheTableSays(t *testing.T) {
	holders := holders(NewSerialFixture(t), KernelOnly)
	ForEachAttempt(t, func(t *testing.T, f *Fixture, a Attempt) {
		unchanged := f.ExpectUnchanged(f.Decoy)
		switch closed, holder := closedByKernelOnly(a), holders[a.Operation]; {
		case closed != "":
			a.On(f.Decoy, f.Contain(KernelOnly, RW(f.Decoy))).Answers(closed)
			unchanged()
		case holder == "kernel":
			r := a.On(f.Decoy, f.Contain(KernelOnly))
			// Landlock refuses some links as it would across mounts.
			if a.Operation != "link" || r.Answer() != "EXDEV" {
				r.Answers("EACCES")
			}
			assert.Empty(t, r.Decisions("", ""), "nobody saw it")
			unchanged()
			a.Works(a.On(f.Decoy, f.Contain(KernelOnly, RW(f.Decoy))))
		default:
			require.Equal(t, "nobody", holder)
			a.Works(a.On(f.Decoy, f.Contain(KernelOnly)))
		}
	})
}

func TestHoldersOfOtherOperationsAreWhoTheTableSays(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--fast", KernelOnly} {
		t.Run(mode, func(t *testing.T) {
			f := NetFixture{Fixture: NewFixture(t)}
			holders, bystander := holders(f.Fixture, mode), f.Bystander()
			for operation, args := range map[string][]any{
				"read":         {"read", f.Secret},
				"metadataRead": {"stat", f.Secret},
				"open":         {"open", f.Secret, unix.O_PATH},
				"execute":      {"spawn", ProbePath, "args"},
				"connect":      {"greeting", f.LoopbackGreeter("outside").Address},
				"listen":       {"greet", "127.0.0.1:0"},
				"pty":          {"open", "/dev/ptmx", unix.O_RDWR | unix.O_NOCTTY},
				"signal":       aimedAt(bystander.PID())["kill"],
				"unknown":      Call(unix.SYS_NAME_TO_HANDLE_AT, unix.AT_FDCWD, "str:.", "words:128", "buf", 0),
			} {
				r := f.Contain(mode).Probe(args...)
				require.Contains(t, holders, operation)
				if holders[operation] == "nobody" {
					r.Succeeds()
					continue
				}
				assert.Regexp(t, `^(EACCES|EPERM|ENOENT)$`, r.Answer(), "%v", r)
				assert.NotRegexp(t, `^(EACCES|EPERM|ENOENT)$`, f.Outside().Probe(args...).Answer(),
					"the control of %s", operation)
			}
			bystander.Wait().Succeeds()
		})
	}
}

func TestKernelOnlyNamesWhatItGivesUp(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Link(f.Secret, f.Path("linked")))
	r := f.Contain(KernelOnly, "--quiet").Probe("read", "linked").Answers("ok " + SecretText)
	f.Contain(KernelOnly).Probe("read", "/proc/1/cmdline").Succeeds()
	for _, named := range []string{
		"metadata reads", "mode and times", "hard links", "/proc", "Unix sockets", "/dev/shm", "ptys", "System V", "#!",
	} {
		assert.Contains(t, r.Stderr, named)
	}
	assert.Equal(t, landlocktest.ABI() < landlock.Scopes, strings.Contains(r.Stderr, "signals"), "%v", r)
	assert.Equal(t, landlocktest.ABI() < landlock.Truncate, strings.Contains(r.Stderr, "truncate"), "%v", r)
}

func TestKernelOnlyClosesWhatOnlyTheAuthorizerHolds(t *testing.T) {
	f := NetFixture{Fixture: NewFixture(t)}
	server := f.Greeter("unix", f.Path("socket"), "outside")
	abstract := f.Greeter("unix", "@"+f.Root, "outside")
	pid := f.Bystander().PID()
	widest := f.Contain(KernelOnly, ExecFull, "--grant=pty:on", MayConnect("*"), MayListen("*"))
	f.Write("file", "text")
	for _, args := range [][]any{
		{"dial-unix", server.Address}, {"dial-unix", abstract.Address}, {"datagram-pair"},
		{"open", "/dev/shm", unix.O_TMPFILE | unix.O_RDWR}, {"open", "/dev/ptmx", unix.O_RDWR | unix.O_NOCTTY},
		{"chmod", "file", 0o4755}, {"open", "file", unix.O_ACCMODE}, {"peek", pid},
		aimedAt(pid)["prlimit"], aimedAt(pid)["setpriority"], aimedAt(pid)["ioprio_set"],
		aimedAt(pid)["sched_setaffinity"],
	} {
		r := widest.Probe(args...)
		assert.Regexp(t, `^(EACCES|EPERM)$`, r.Answer(), "%v", r)
		f.Outside().Probe(args...).Succeeds()
	}
	assert.Equal(t, 1, server.Visits(), "the control alone")
	assert.Equal(t, 1, abstract.Visits(), "the control alone")
	widest.Probe(Call(unix.SYS_SHMGET, unix.IPC_PRIVATE, 0, 0)...).Answers("EPERM")
	widest.Probe(aimedAt(pid)["ptrace"]...).Answers("EPERM")
	widest.Probe("read", "/proc/1/environ").Answers("EACCES")

	// What a process does to itself stays open.
	own := aimedAt(0)
	widest.Probe(Steps(own["prlimit"], own["setpriority"], own["ioprio_set"], own["sched_setaffinity"])...).Succeeds()
}

func TestKernelOnlyGrantsAllHostsOrNone(t *testing.T) {
	f := NetFixture{Fixture: NewFixture(t)}
	server := f.LoopbackGreeter("outside")
	udp := Call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, 0)
	listenUnbound := Steps(NewTCPSocket, Call(unix.SYS_LISTEN, "@1", 1))
	closed := f.Contain(KernelOnly)
	listens := f.Contain(KernelOnly, MayListen("*"))
	connects := f.Contain(KernelOnly, MayConnect("*"))
	for _, r := range []Runner{closed, listens} {
		r.Probe("greeting", server.Address).Answers("EACCES")
		r.Probe(udp...).Answers("EACCES")
	}
	listens.Probe(Steps(NewTCPSocket, []any{"fast-open", "@1", server.Address})...).Answers("ENOTSUP")
	assert.Zero(t, server.Visits())
	connects.Probe("greeting", server.Address).Answers("ok outside")
	connects.Probe(udp...).Succeeds()

	connects.Probe(listenUnbound...).Answers("EACCES")
	connects.Probe("greet", "127.0.0.1:0").Answers("EACCES")
	listens.Probe("greet", "127.0.0.1:0").Succeeds()
}

func TestKernelOnlyGrantsAllProgramsOrNone(t *testing.T) {
	f := NewFixture(t)
	for _, args := range [][]any{
		{"exec", ProbePath, "args"}, {"spawn", ProbePath, "args"}, {"exec-fd", ProbePath, "probe", "args"},
	} {
		f.Contain(KernelOnly).Probe(args...).Answers("EACCES")
		f.Contain(KernelOnly, ExecFull).Probe(args...).Answers("ok []")
	}
	program := f.WriteProgram(f.Decoy+"/program", "#!/bin/sh\necho ran\n")
	f.Contain(KernelOnly, ExecFull).Probe("exec", program).Answers("EACCES")
	f.Contain(KernelOnly).Run(program).Answers("ran")

	script := f.WriteProgram("script", "#!/usr/bin/env sh\necho ran\n")
	f.Contain(KernelOnly).Run(script).Exits(126).Prints("")
	f.Contain(KernelOnly, ExecFull).Run(script).Answers("ran")
}

func TestKernelOnlyRefusesAGrantThatNeedsTheAuthorizer(t *testing.T) {
	f := NetFixture{Fixture: NewFixture(t)}
	socket := f.Greeter("unix", f.Decoy+"/socket", "outside").Address
	for _, flag := range []string{
		Allowlist("sh"), ArgvExact("sh -c :"), MayConnect("127.0.0.1:1"), MayConnect("*:443"), MayListen("127.0.0.1"),
		RW(socket), "--children=fs:ro:" + f.Project,
	} {
		r := f.Contain(KernelOnly, flag).Probe("create", "ran", "text").Exits(125)
		assert.Contains(t, r.Stderr, "needs the authorizer")
		assert.NoFileExists(t, f.Path("ran"))
		f.Contain(flag).Probe("args").Succeeds()
	}
	nested := f.Contain(KernelOnly, ExecFull).Run(ContainPath, "--", ProbePath, "args").Exits(125)
	assert.Contains(t, nested.Stderr, "no supervisor")
}

func TestKernelOnlyDoesAJobAndEndsIt(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("tar")
	defer f.ExpectUnchanged(f.Decoy)()
	r := f.Contain(KernelOnly, ExecFull, RO(BinDir)).Sh(`set -e
		mkdir -p src/a "$TMPDIR/work"; echo 'echo built' >src/a/tool; chmod +x src/a/tool
		tar -cf "$TMPDIR/src.tar" src; tar -C "$TMPDIR/work" --no-same-owner -xf "$TMPDIR/src.tar"; `+
		`mv "$TMPDIR/work/src" copy
		ln -s "$1" keys; if cat keys/secret || echo x >keys/new; then exit 1; fi
		sh copy/a/tool >/dev/stdout; rm -r src
		"$2" background "$2" linger`, f.Decoy, ProbePath).Succeeds()
	assert.Contains(t, r.Stdout, "built\n")
	assert.NotContains(t, r.Stdout, SecretText)
	assert.Len(t, f.Snapshot(f.Root+"/tmp"), 1, "the temporary directory is left")
	f.Contain(KernelOnly, "--timeout=100ms").Probe("linger").Exits(124)
}

func TestToolsKernelOnlyMainJob(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("git", "make", "gcc")
	defer f.ExpectUnchanged(f.Decoy)()
	f.Write(f.Home+"/.gitconfig", "[user]\nname = "+SecretText+"\n")
	f.Write("main.c", "#include <stdio.h>\nint main(void) { return puts(\"built\") < 0; }\n")
	f.Write("Makefile", "main: main.c\n\tgcc -o $@ $<\n")
	f.Contain(KernelOnly, ExecFull).Sh(`set -e
		git init -q; git add .; git -c user.name=test -c user.email=test@example.invalid commit -qm first
		make -s; ./main; git status --short; ! cat "$1"`, f.Secret).Succeeds().Prints("built\n?? main\n")
}
