package faults

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// flood is more denials than a pipe and the supervisor's queue hold together.
const flood = 600

var floodRefused = fmt.Sprint("ok ", flood)

var lossWarning = regexp.MustCompile(`(\d+) records were lost from the audit log: (.*)`)

// lost returns how many records contain says that it lost, and checks the cause that it gives.
func lost(r Result, cause string) int {
	r.T.Helper()
	warning := lossWarning.FindStringSubmatch(r.Stderr)
	require.NotNil(r.T, warning, "%v", r)
	assert.Contains(r.T, warning[2], cause)
	count, err := strconv.Atoi(warning[1])
	require.NoError(r.T, err)
	return count
}

// floodRecords returns how many records a flood leaves in a log that works.
func floodRecords(f *Fixture) int {
	return len(f.Contain().Slow().Probe("refused-creates", f.Decoy, flood).Answers(floodRefused).Records)
}

// loggingTo makes a runner that writes its audit log to a path. It passes --quiet, since a loss must be reported even
// then.
func loggingTo(f *Fixture, log string) Runner {
	return f.Contain("-q", "--audit", log).Unaudited().Slow()
}

// logPipe returns a FIFO, and the only descriptor that reads it.
func logPipe(f *Fixture) (string, *os.File) {
	path := mkfifo(f, f.Root+"/logs/pipe")
	reader, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { reader.Close() })
	return path, reader
}

// drain reads records until the pipe has no writer.
func drain(f *Fixture, reader *os.File) []Record {
	log, err := io.ReadAll(reader)
	require.NoError(f.T, err)
	return ReadRecords(f.T, f.Write(f.Root+"/logs/drained", string(log)))
}

func TestLogOnAFullDeviceLosesEveryRecordAndSaysSo(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	r := loggingTo(f, "/dev/full").Probe("refused-creates", f.Decoy, flood).Succeeds().Answers(floodRefused)
	assert.Equal(t, floodRecords(f), lost(r, "no space left"))
}

func TestLogThatFillsUpKeepsOnlyWholeRecords(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	const room = 50_000
	log := f.Root + "/logs/short"
	r := f.Outside().Slow().
		Probe(Steps(Call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_FSIZE, fmt.Sprintf("words:%d,%[1]d", room), 0),
			[]any{"exec", ContainPath, "--audit", log, "--", ProbePath, "refused-creates", f.Decoy, flood})...)
	r.Succeeds().Answers(floodRefused)

	kept := ReadRecords(t, log)
	assert.Greater(t, len(kept), 10)
	assert.Equal(t, floodRecords(f), len(kept)+lost(r, "file too large"))
	assert.Regexp(t, `records lost|no end record`, f.Outside().Run(ContainPath, "log", log).Succeeds().Stdout)
}

func TestLogPipeThatIsClosedLoosensNothing(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	log, reader := logPipe(f)
	p := loggingTo(f, log).Start(ProbeWords([]any{ProbePath, "wait", "then", "refused-creates", f.Decoy, flood})...).
		Await("ready")
	require.NoError(t, reader.Close())
	assert.Greater(t, lost(p.Wait().Succeeds().Answers(floodRefused), "broken pipe"), flood)
}

func TestLogPipeThatIsNeverReadHoldsNothingUp(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	log, reader := logPipe(f)
	r := loggingTo(f, log).Probe("refused-creates", f.Decoy, flood).Succeeds().Answers(floodRefused)
	assert.Equal(t, floodRecords(f), len(drain(f, reader))+lost(r, ""))
}

func TestLogPipeThatIsReadLateEndsWithItsLosses(t *testing.T) {
	f := NewFixture(t)
	log, reader := logPipe(f)
	p := loggingTo(f, log).Start(ProbeWords([]any{ProbePath, "refused-creates", f.Decoy, flood, "then", "wait"})...).
		Await("ready")
	require.NoError(t, p.Stdin.Close())
	kept := drain(f, reader)
	lost := lost(p.Wait().Succeeds(), "not being read")
	assert.Equal(t, fmt.Sprint(lost), fmt.Sprint(kept[len(kept)-1].Counts["lost"]))
	assert.Equal(t, floodRecords(f), len(kept)+lost)
}
