package launcher_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/launcher"
)

// The test binary plays a part when this variable names a file.
const partVariable = "LAUNCHER_TEST_FILE"

func TestMain(m *testing.M) {
	if file := os.Getenv(partVariable); file != "" {
		play(os.Args[1], file)
		return
	}
	m.Run()
}

func play(part, file string) {
	run := func(script string, specs ...string) *launcher.Cmd {
		cmd := &launcher.Cmd{Args: []string{"/bin/sh", "-c", script}, Grant: grant.MustParse(specs...)}
		cmd.Stdout = os.Stdout
		cmd.Profiles = []launcher.Profile{launcher.SystemProfile()}
		fmt.Println(cmd.Run() == nil)
		return cmd
	}
	switch part {
	case "nested":
		run(printFile(file), "fs:ro:"+file)
		fmt.Println(slices.Contains(blockedPaths(run(printFile(file)).Records()), file))
		fmt.Println(strings.Contains(fmt.Sprint(run("echo new >"+file, "fs:rw:"+file).Warnings()), "fs:rw:"+file))
	case "prying":
		// The parent hides the file, so no record may tell it from one that is missing.
		const toUsr = "/../../../../../../../usr"
		details := []launcher.Detail{launcher.DetailDenials, launcher.DetailDefault, launcher.DetailAll}
		for _, path := range []string{file, file + "s", filepath.Dir(file) + toUsr, file + "s" + toUsr} {
			for _, detail := range details {
				cmd := shell(context.Background(), "test -e "+path)
				cmd.Detail = detail
				_ = cmd.Run()
				for _, r := range cmd.Records() {
					if r.Observation.Resource.RequestedPath.Value == path {
						fmt.Print(detail, r.Observation.Routine, r.Observation.Resource.Exists, r.Policy.Reason, ";")
					}
				}
			}
			fmt.Println()
		}
	case "doomed":
		run("echo $$; exec sleep 300", "exec:full")
	}
}

// privileges returns what a sandbox would change of each thread, without repeats.
func privileges(t *testing.T) map[string]bool {
	t.Helper()
	kept := regexp.MustCompile(`(?m)^(Umask|Cap...|NoNewPrivs|Seccomp|SigIgn|SigCgt|TracerPid):.*`)
	threads, err := os.ReadDir("/proc/self/task")
	require.NoError(t, err)
	limits, err := os.ReadFile("/proc/self/limits")
	require.NoError(t, err)
	state := map[string]bool{string(limits): true}
	for _, thread := range threads {
		status, _ := os.ReadFile("/proc/self/task/" + thread.Name() + "/status") // it may have ended
		for _, line := range kept.FindAllString(string(status), -1) {
			state[line] = true
		}
	}
	return state
}

func TestCallerIsLeftAlone(t *testing.T) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	defer signal.Stop(signals)
	dead, living := exec.Command("/bin/sh", "-c", "exit 5"), exec.Command("/bin/sh", "-c", "read -r line; exit 6")
	input, err := living.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, dead.Start())
	require.NoError(t, living.Start())
	before := privileges(t)

	cmd := shell(t.Context(), "echo ready; read -r line")
	startWaiting(t, cmd)()
	assert.Equal(t, before, privileges(t))
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGUSR1))
	<-signals
	require.NoError(t, cmd.Signal(syscall.SIGTERM))
	assert.Equal(t, syscall.SIGTERM, exitOf(t, cmd.Wait()).Signal, "the caller's signal is not passed on")

	assert.Equal(t, before, privileges(t))
	require.NoError(t, input.Close())
	assert.EqualError(t, dead.Wait(), "exit status 5")
	assert.EqualError(t, living.Wait(), "exit status 6")
	_, err = os.ReadFile(decoy(t))
	assert.NoError(t, err)
}

func TestUseFromInsideASession(t *testing.T) {
	file := decoy(t)
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := shell(t.Context(), "", "exec:full", "fs:ro:"+file)
	cmd.Args, cmd.Env = []string{self, "nested"}, []string{partVariable + "=" + file}
	cmd.ReadPrograms, cmd.Stderr = true, t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, "secret\ntrue\n"+"false\ntrue\n"+"false\ntrue\n", string(out))
	text, _ := os.ReadFile(file)
	assert.Equal(t, "secret\n", string(text))

	children := 0
	for _, r := range cmd.Records() {
		if r.Type == esauth.StartRecord && r.Parent == cmd.Records()[0].Session {
			children++
		}
	}
	assert.Equal(t, 3, children)
}

func TestRecordsTellNothingOfWhatTheParentHides(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := shell(t.Context(), "", "exec:full")
	cmd.Args, cmd.Env, cmd.ReadPrograms = []string{self, "prying"}, []string{partVariable + "=" + decoy(t)}, true
	out, err := cmd.Output()
	require.NoError(t, err)
	first, _, _ := strings.Cut(string(out), "\n")
	assert.Contains(t, first, "outside the parent session's grant")
	assert.Equal(t, strings.Repeat(first+"\n", 4), string(out))
}

func TestSessionEndsWhenItsCallerIsKilled(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	caller := exec.Command(self, "doomed")
	caller.Env = append(os.Environ(), partVariable+"=none")
	output, err := caller.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, caller.Start())
	var pid int
	_, err = fmt.Fscan(output, &pid)
	require.NoError(t, err)
	require.NoError(t, unix.Kill(pid, 0))
	require.NoError(t, caller.Process.Kill())
	_ = caller.Wait()
	assert.Eventually(t, func() bool { return unix.Kill(pid, 0) != nil }, time.Minute, time.Millisecond)
}
