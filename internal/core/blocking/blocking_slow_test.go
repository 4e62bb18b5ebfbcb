//go:build slow

package blocking

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCallOutlastsAStopOfTheWorld(t *testing.T) {
	race := buildWithSlowEntry(t, "./testdata/race")
	// The guard is short of the minute after which the runtime recovers alone.
	assert.False(t, standsStill(t, exec.Command(race, "guarded"), 10, 45*time.Second))
	assert.True(t, standsStill(t, exec.Command(race, "bare"), 1000, 2*time.Second),
		"the control ran on: if this Go no longer overlooks such a call, the timer can go")
}

// standsStill reports whether a program falls silent before it has finished so many rounds.
func standsStill(t *testing.T, cmd *exec.Cmd, rounds int, silence time.Duration) bool {
	dots, theirs, err := os.Pipe()
	require.NoError(t, err)
	defer dots.Close()
	cmd.Stderr = theirs
	require.NoError(t, cmd.Start())
	theirs.Close()
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	for range rounds {
		require.NoError(t, dots.SetReadDeadline(time.Now().Add(silence)))
		dot, err := io.ReadAll(io.LimitReader(dots, 1))
		if os.IsTimeout(err) {
			return true
		}
		require.Equal(t, ".", string(dot))
	}
	return false
}

// buildWithSlowEntry builds a program on a runtime in which the few instructions that matter take 20 ms.
func buildWithSlowEntry(t *testing.T, program string) string {
	const (
		enter = "\tif gp.bubble != nil || !gp.atomicstatus.CompareAndSwap(_Grunning, _Gsyscall) {"
		delay = "\tfor start := nanotime(); nanotime()-start < 20e6; {\n\t}\n"
	)
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	// By a link, since no overlay may reach into the module cache, where a downloaded Go lies.
	dir := t.TempDir()
	require.NoError(t, os.Symlink(strings.TrimSpace(string(root)), dir+"/go"))
	scheduler := dir + "/go/src/runtime/proc.go"
	source, err := os.ReadFile(scheduler)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), enter), "this Go enters a system call in another way")

	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{scheduler: dir + "/proc.go"}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+"/overlay.json", overlay, 0o600))
	delayed := strings.Replace(string(source), enter, delay+enter, 1)
	require.NoError(t, os.WriteFile(dir+"/proc.go", []byte(delayed), 0o600))
	build := exec.Command(dir+"/go/bin/go", "build", "-trimpath", "-buildvcs=false",
		"-overlay", dir+"/overlay.json", "-o", dir+"/program", program)
	build.Env = append(os.Environ(), "GOROOT="+dir+"/go")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return dir + "/program"
}
