package terminal

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

var interruptingHandler = []any{"interrupting-handler"}

func TestSignalNeverInterruptsACallThatCannotBlock(t *testing.T) {
	for _, where := range []string{"first", "older", "newer", "fork"} {
		t.Run(where, func(t *testing.T) {
			f := NewFixture(t)
			for _, r := range []Runner{f.Contain(), f.Contain("--fast"), f.Parent().Nest(RW(f.Project))} {
				r.Slow().Probe("calls-under-alarms", where, RaceRounds(20000)).Answers("ok 0")
			}
		})
	}
}

func TestSignalStillInterruptsACallThatBlocks(t *testing.T) {
	f := NewFixture(t)
	const privateQueue = unix.IPC_PRIVATE
	for name, call := range map[string][][]any{
		"read a pipe":          {{"syscall", unix.SYS_READ, 0, "buf", 1}},
		"open a FIFO to read":  {{"mkfifo", "in"}, {"open", "in", unix.O_RDONLY}},
		"open a FIFO to write": {{"mkfifo", "out"}, {"open", "out", unix.O_WRONLY}},
		"read in /dev/shm":     {{"mkfifo", "/dev/shm/in"}, {"open", "/dev/shm/in", unix.O_RDONLY}},
		"write in /dev/shm":    {{"mkfifo", "/dev/shm/out"}, {"open", "/dev/shm/out", unix.O_WRONLY}},
		"receive a message": {
			{"syscall", unix.SYS_MSGGET, privateQueue, 0o600}, {"syscall", unix.SYS_MSGRCV, "@3", "buf", 1, 0, 0},
		},
	} {
		p := f.Contain().Start(append([]string{ProbePath},
			ProbeWords(Steps(Steps(interruptingHandler, []any{"alarms"}), call...))...)...)
		<-p.Exited // with its input still open
		assert.Equal(t, "EINTR", p.Wait().Answer(), name)
	}
}

func TestOnlyAHandlerWithoutRestartGetsAProcessTraced(t *testing.T) {
	f := NewFixture(t)
	notAProgram := f.WriteProgram(f.Root+"/bin/text", "text")
	for _, r := range []Runner{
		f.Contain(ExecFull, RO(BinDir), RO(notAProgram)), f.Contain(Allowlist(ProbePath + "," + notAProgram)),
	} {
		r.Probe("is-traced").Answers("ok false")
		r.Probe(Steps(interruptingHandler, []any{"is-traced"})...).Answers("ok true")
		r.Probe(Steps(interruptingHandler, []any{"exec", ProbePath, "is-traced"})...).Answers("ok false")
		r.Probe(Steps(interruptingHandler, []any{"spawn", ProbePath, "is-traced"})...).Answers("ok false")
		r.Probe(Steps(interruptingHandler, []any{"attempt", "exec", notAProgram}, []any{"is-traced"})...).
			Answers("ok true")
	}
}

func TestIgnoredSignalDoesNotEndAWaitInATracedProcess(t *testing.T) {
	f := NewFixture(t)
	f.Outside().Probe(Steps(interruptingHandler, []any{"wait-through-ignored-signals"})...).Answers("ok 1")
	f.Contain().Probe(Steps(interruptingHandler, []any{"wait-through-ignored-signals"})...).Answers("ok 1")
}

var transfers = []string{
	"write/pipe", "write/terminal", "write/unix", "writev/pipe", "writev/terminal", "pwritev2/pipe",
	"sendto/unix", "sendmsg/unix",
	"sendmmsg/unix", "sendfile/unix", "splice/unix", "recvfrom/unix", "recvmsg/unix", "write/tcp", "recvfrom/tcp",
}

func TestIgnoredSignalNeverShortensATransfer(t *testing.T) {
	f := NewFixture(t)
	script := [][]any{interruptingHandler}
	for _, transfer := range transfers {
		script = append(script, []any{"transfer", transfer, "ignored"})
	}
	script = append(script, []any{"fill-under-ignored-signals"})
	want := "ok\n" + strings.Repeat("ok whole\n", len(script)-1)
	f.Outside().Slow().Probe(Steps(script[0], script[1:]...)...).Prints(want)
	f.Contain(PTYOn, "--grant=net:listen:127.0.0.1", "--grant=net:connect:127.0.0.1").Slow().
		Probe(Steps(script[0], script[1:]...)...).Prints(want)
}

func TestResumedTransferEndsAsItWouldOutside(t *testing.T) {
	f := NewFixture(t)
	for _, r := range []Runner{f.Outside(), f.Contain()} {
		r.Slow().Probe(Steps(interruptingHandler,
			[]any{"transfer", "write/pipe", "handled"}, []any{"transfer", "sendmmsg/unix", "handled"},
			[]any{"transfer", "recvfrom/unix", "handled"},
			[]any{"transfer", "writev/pipe", "closed"}, []any{"transfer", "recvfrom/unix", "closed"})...).
			Prints("ok\n" + strings.Repeat("ok part\n", 5))
	}
}

func TestTracedProcessStopsAndContinues(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		s := f.UserShell().Types("$C " + flag + " -- $P interrupting-handler then tty-converse\r").Shows("ready")
		for range 3 {
			s.Types(CtrlZ).Shows("Stopped").Shows(ShellPrompt).Types("fg\r").Shows("continued").
				Types("again\r").Shows("heard <again>")
		}
		s.Types(CtrlC).Shows(ShellPrompt).Types("echo status $?\r").Shows("status 130")
	})
}

func TestTracedProcessStaysStoppedUntilItIsContinued(t *testing.T) {
	f := NewFixture(t)
	p := f.Contain().Start(ProbePath, "interrupting-handler", "then", "getpid", "then", "wait").Await("ready")
	var pid int
	_, err := fmt.Sscanf(p.Stdout.String(), "ok\nok %d", &pid)
	require.NoError(t, err)
	require.NoError(t, unix.Kill(pid, unix.SIGSTOP))
	f.Eventually("every thread has stopped", func() bool {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, thread := range threads {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/status", pid, thread.Name()))
			if !strings.Contains(string(status), "stop") {
				return false
			}
		}
		return len(threads) > 0
	})
	p.Stdin.Close()
	f.Outside().Probe("getpid") // time in which it would end if it ran
	assert.True(t, strings.HasSuffix(p.Stdout.String(), "ready\n"))
	require.NoError(t, unix.Kill(pid, unix.SIGCONT))
	p.Wait().Answers("ok")
}

func TestExecIsStillCheckedInATracedProcess(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain("--grant=exec:allowlist:"+ProbePath, RO(BinDir))
	r.Probe(Steps(interruptingHandler, []any{"spawn", "/bin/true"})...).Answers("EACCES")
	r.Slow().Probe(Steps(interruptingHandler, []any{"exec-threads", 8, ProbePath, "join", "done"})...).
		Answers("ok done")
}

const pythonWalk = `
import os, signal
for d in range(40):
    os.makedirs(f"tree/{d}")
    for n in range(50):
        open(f"tree/{d}/{n}", "w").close()
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
print({sum(os.path.exists(f"{top}/{name}") for top, _, names in os.walk("tree") for name in names) for _ in range(10)})
signal.setitimer(signal.ITIMER_REAL, 0)`

const pythonWaitForChild = `
import os, signal, sys, time
signal.signal(signal.SIGCHLD, lambda *_: sys.exit(print("the handler ran")))
empty, _ = os.pipe()
if os.fork() == 0:
    time.sleep(0.2)
    os._exit(0)
os.read(empty, 1)`

func TestToolsPythonWithHandlers(t *testing.T) {
	_, r := SameAsOutside(t, "/usr/bin/python3",
		map[string]string{"walk.py": pythonWalk, "child.py": pythonWaitForChild},
		"/usr/bin/python3 walk.py; /usr/bin/python3 child.py")
	r.Prints("{2000}\nthe handler ran\n")
}

// pythonWritesWhileChildrenExit has one thread write to a slow pipe, while the children of another exit in bursts.
const pythonWritesWhileChildrenExit = `
import os, threading, time
r, w = os.pipe()
if not os.fork():
    os.close(w)
    while os.read(r, 65536):
        time.sleep(0.0005)
    os._exit(0)
counts = []
writer = threading.Thread(target=lambda: counts.extend(os.write(w, bytes(500_000)) for _ in range(60)))
writer.start()
while writer.is_alive():
    for child in [os.fork() or os._exit(0) for _ in range(8)]:
        os.waitpid(child, 0)
print(sum(count < 500_000 for count in counts))`

func TestToolsPythonThreadWritesAllWhileChildrenExit(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("/usr/bin/python3")
	r := f.Contain().Slow().Run("/usr/bin/python3", "-c", pythonWritesWhileChildrenExit).Succeeds()
	assert.Contains(t, []string{"0\n", "1\n"}, r.Stdout,
		"short writes; docs/differences.md names the race that may leave one")
}

func TestToolsBashWithATrap(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("bash")
	f.Write("file", "")
	f.Contain(ExecFull).Slow().Run("bash", "-c", `
		trap : WINCH USR1
		(for i in {1..300}; do kill -WINCH $$; kill -USR1 $$; sleep 0.001; done; : >done) &
		until [ -e done ]; do [ -f file ] || echo lost; done
		echo finished`).Prints("finished\n")
}

// debuggee has a handler without SA_RESTART and a second thread. With an argument it waits for that file.
const debuggee = `
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static void handler(int sig) {}
static void *idle(void *arg) { for (;;) pause(); }
void landmark(void) { puts("landmark"); }
int main(int argc, char **argv) {
	struct sigaction action = {.sa_handler = handler};
	pthread_t thread;
	char line[256];
	sigaction(SIGUSR1, &action, NULL);
	pthread_create(&thread, NULL, idle, NULL);
	if (argc > 1) {
		fclose(fopen("ready", "w"));
		while (access(argv[1], F_OK)) usleep(1000);
	}
	landmark();
	FILE *status = fopen("/proc/self/status", "r");
	while (fgets(line, sizeof line, status))
		if (!strncmp(line, "TracerPid:", 10)) printf("traced: %d\n", atoi(line + 10) != 0);
	for (int i = 0; i < 9; i++) *(char *volatile *)line = malloc(7);
	fflush(stdout);
	return 0;
}`

func TestToolsDebuggersWorkBesideTheTracer(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("gcc", "gdb", "strace", "bash")
	f.Write("debuggee.c", debuggee)
	f.Outside().Slow().Sh("gcc -g -o debuggee debuggee.c && gcc -fsanitize=leak -o leaky debuggee.c").Succeeds()
	const background = `rm -f ready go; ./debuggee go & until [ -e ready ]; do sleep 0.01; done; `
	for script, wants := range map[string][]string{
		`gdb -q -batch -ex 'break landmark' -ex run -ex continue ./debuggee`: {"Breakpoint 1, landmark",
			"exited normally"},
		`strace -f -e trace=write bash -c './debuggee; true' 2>&1`: {`write(1, "landmark`},
		`./leaky 2>&1`: {"LeakSanitizer: detected memory leaks"},
		// Once the debugger has gone, the process is followed again.
		background + `gdb -q -batch -p $! -ex 'info threads'; : >go; wait`: {
			"pause", "traced: 1"},
		background + `strace -p $! -o calls & until grep -qs access calls; do :; done; kill $!; wait $!; ` +
			`: >go; wait`: {"traced: 1"},
	} {
		r := f.Contain(ExecFull).Slow().Run("bash", "-c", script)
		for _, want := range wants {
			assert.Contains(t, r.Stdout, want, "%v", r)
		}
	}
}
