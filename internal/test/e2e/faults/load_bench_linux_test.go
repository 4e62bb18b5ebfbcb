package faults

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/linux/procfs"
	. "github.com/contain/contain/internal/test/e2e/harness"
)

const million = 1_000_000

// A measured is a contain process whose peak memory is read while its input is still open. The kernel's account at exit
// would include its children, and the process that started it.
type measured struct {
	*exec.Cmd
	b      *testing.B
	input  io.WriteCloser
	output *bufio.Reader
}

func startMeasured(b *testing.B, args ...string) *measured {
	m := &measured{Cmd: exec.CommandContext(b.Context(), ContainPath, args...), b: b}
	m.Dir = b.TempDir()
	output, err := m.StdoutPipe()
	require.NoError(b, err)
	m.output = bufio.NewReader(output)
	m.input, err = m.StdinPipe()
	require.NoError(b, err)
	require.NoError(b, m.Start())
	return m
}

func (m *measured) expect(want string) {
	line, err := m.output.ReadString('\n')
	require.NoError(m.b, err)
	require.Equal(m.b, want+"\n", line)
}

// finish reports the peak, and returns the rest of the output.
func (m *measured) finish() string {
	var kibibytes float64
	_, err := fmt.Sscan(procfs.Status(m.Process.Pid).Get("VmHWM"), &kibibytes)
	require.NoError(m.b, err)
	m.b.ReportMetric(kibibytes*1024/1e6, "peak-MB")
	require.NoError(m.b, m.input.Close())
	rest, _ := io.ReadAll(m.output)
	require.NoError(m.b, m.Wait())
	return string(rest)
}

func BenchmarkMemoryOfAMillionDenials(b *testing.B) {
	for b.Loop() {
		log := b.TempDir() + "/log"
		m := startMeasured(b, "--audit", log, "--", ProbePath, "refused-creates", b.TempDir(), fmt.Sprint(million),
			"then", "wait")
		m.expect(fmt.Sprint("ok ", million))
		m.finish()

		file, err := os.Open(log)
		require.NoError(b, err)
		denials, lines := 0, bufio.NewScanner(file)
		for lines.Scan() {
			require.True(b, json.Valid(lines.Bytes()))
			denials += bytes.Count(lines.Bytes(), []byte(`"operation":"create"`))
		}
		require.NoError(b, file.Close())
		require.Equal(b, million, denials)
	}
}

func BenchmarkMemoryOfReadingAMillionRecords(b *testing.B) {
	const batch = 1000
	log := b.TempDir() + "/log"
	require.NoError(b, exec.Command(ContainPath, "--audit", log, "--", ProbePath, "refused-creates", b.TempDir(),
		fmt.Sprint(batch)).Run())
	records, err := os.ReadFile(log)
	require.NoError(b, err)
	session := bytes.SplitN(bytes.SplitN(records, []byte(`"session":"`), 2)[1], []byte(`"`), 2)[0]
	for b.Loop() {
		m := startMeasured(b, "log", "-")
		for i := range million / batch {
			_, err := m.input.Write(bytes.ReplaceAll(records, session, fmt.Appendf(nil, "%016x", i)))
			require.NoError(b, err)
		}
		require.Equal(b, million/batch, bytes.Count([]byte(m.finish()), fmt.Appendf(nil, " %d blocked", batch)))
	}
}

// Under an allowlist, each exec that is in flight takes a thread of the supervisor.
func BenchmarkMemoryOfACrowd(b *testing.B) {
	for b.Loop() {
		// They start when the first line of input has ended the left side of the pipe.
		m := startMeasured(b, "--audit", b.TempDir()+"/log", "--grant=exec:allowlist:"+ProbePath, "--",
			"/bin/sh", "-c", "read -r _ | {"+crowdScript+"; }; read -r _; exit 0", "sh", fmt.Sprint(crowd),
			`exec "$3" join ran`, ProbePath)
		m.expect("started")
		_, err := fmt.Fprintln(m.input)
		require.NoError(b, err)
		for range crowd {
			m.expect("ok ran")
		}
		m.expect("finished")
		m.finish()
	}
}

func BenchmarkMemoryOfLargeNestedRequests(b *testing.B) {
	request := job.Request{Argv: job.Texts{ProbePath}, Dir: "/", Hardlinks: policy.DenyLinks, Mode: plan.Default}
	body, err := json.Marshal(wire.Message{Version: wire.Version, Request: &request})
	require.NoError(b, err)
	for b.Loop() {
		m := startMeasured(b, "--", ProbePath, "nest-hoard", string(body), "100", fmt.Sprint(wire.MaxMessage),
			"then", "wait")
		m.expect("ok 2")
		m.finish()
	}
}

// Each file was there before, and is given another mode and then deleted.
func BenchmarkMemoryOfAJournal(b *testing.B) {
	const files = 200_000
	for b.Loop() {
		dir := b.TempDir()
		b.Setenv("XDG_STATE_HOME", b.TempDir())
		for i := range files {
			require.NoError(b, os.WriteFile(fmt.Sprint(dir, "/", i), nil, 0o644))
		}
		m := startMeasured(b, "-q", Journal, RW(dir), ExecFull, "--", "/bin/sh", "-ec",
			`cd "$1"; chmod -R 700 .; find . -type f -delete; echo done; cat`, "sh", dir)
		m.expect("done")
		m.finish()
	}
}
