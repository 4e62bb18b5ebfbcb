package e2e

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
)

// flood is more denials than a pipe and the supervisor's queue hold together.
const flood = 600

var floodRefused = fmt.Sprint("ok ", flood)

var lossWarning = regexp.MustCompile(`(\d+) records were lost from the audit log: (.*)`)

// lost returns how many records contain says that it lost, and checks the cause that it gives.
func (r result) lost(cause string) int {
	r.t.Helper()
	warning := lossWarning.FindStringSubmatch(r.stderr)
	require.NotNil(r.t, warning, "%v", r)
	assert.Contains(r.t, warning[2], cause)
	count, err := strconv.Atoi(warning[1])
	require.NoError(r.t, err)
	return count
}

// floodRecords returns how many records a flood leaves in a log that works.
func (f *fixture) floodRecords() int {
	return len(f.contain().patient().probe("refused-creates", f.decoy, flood).answers(floodRefused).records)
}

// loggingTo is quiet, since a loss must be told even then.
func (f *fixture) loggingTo(log string) runner {
	return f.contain("-q", "--audit", log).unaudited().patient()
}

// logPipe returns a FIFO, and the only descriptor that reads it.
func (f *fixture) logPipe() (string, *os.File) {
	path := f.mkfifo(f.root + "/logs/pipe")
	reader, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { reader.Close() })
	return path, reader
}

// drain reads records until the pipe has no writer.
func (f *fixture) drain(reader *os.File) []record {
	log, err := io.ReadAll(reader)
	require.NoError(f.t, err)
	return readRecords(f.t, f.write(f.root+"/logs/drained", string(log)))
}

func TestLogOnAFullDeviceLosesEveryRecordAndSaysSo(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	r := f.loggingTo("/dev/full").probe("refused-creates", f.decoy, flood).succeeds().answers(floodRefused)
	assert.Equal(t, f.floodRecords(), r.lost("no space left"))
}

func TestLogThatFillsUpKeepsOnlyWholeRecords(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	const room = 50_000
	log := f.root + "/logs/short"
	r := f.outside().patient().probe(steps(call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_FSIZE, fmt.Sprintf("words:%d,%[1]d", room), 0),
		[]any{"exec", containPath, "--audit", log, "--", probePath, "refused-creates", f.decoy, flood})...)
	r.succeeds().answers(floodRefused)

	kept := readRecords(t, log)
	assert.Greater(t, len(kept), 10)
	assert.Equal(t, f.floodRecords(), len(kept)+r.lost("file too large"))
	assert.Regexp(t, `records lost|no end record`, f.outside().run(containPath, "log", log).succeeds().stdout)
}

func TestLogPipeThatIsClosedLoosensNothing(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	log, reader := f.logPipe()
	p := f.loggingTo(log).start(probeWords([]any{probePath, "wait", "then", "refused-creates", f.decoy, flood})...).await("ready")
	require.NoError(t, reader.Close())
	assert.Greater(t, p.wait().succeeds().answers(floodRefused).lost("broken pipe"), flood)
}

func TestLogPipeThatIsNeverReadHoldsNothingUp(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	log, reader := f.logPipe()
	r := f.loggingTo(log).probe("refused-creates", f.decoy, flood).succeeds().answers(floodRefused)
	assert.Equal(t, f.floodRecords(), len(f.drain(reader))+r.lost(""))
}

func TestLogPipeThatIsReadLateEndsWithItsLosses(t *testing.T) {
	f := newFixture(t)
	log, reader := f.logPipe()
	p := f.loggingTo(log).start(probeWords([]any{probePath, "refused-creates", f.decoy, flood, "then", "wait"})...).await("ready")
	require.NoError(t, p.stdin.Close())
	kept := f.drain(reader)
	lost := p.wait().succeeds().lost("not being read")
	assert.Equal(t, fmt.Sprint(lost), fmt.Sprint(kept[len(kept)-1].Counts["lost"]))
	assert.Equal(t, f.floodRecords(), len(kept)+lost)
}
