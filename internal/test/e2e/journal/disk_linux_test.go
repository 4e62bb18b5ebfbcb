package journal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestAsRootJournalOnAFullDiskRefusesTheChange(t *testing.T) {
	f := NewRootFixture(t)
	large := strings.Repeat("x", 200<<10)
	f.Write("large", large)
	store := f.Mkdir(f.Root + "/store")
	small := Call(unix.SYS_MOUNT, "str:none", "str:"+store, "str:tmpfs", 0, "str:size=100k")
	r := f.Contain(Journal).Env("XDG_STATE_HOME="+store).Mounting(small).Probe("create", "large", "text").
		Answers("ENOSPC")
	assert.Contains(t, r.Stderr, "no space left")
	assert.Equal(t, large, f.Read("large"))
}

// contained starts a command line that runs under -P.
const contained = "$C -q -P "

// onSmallDisk starts a shell outside any session, whose home and project are on one filesystem of 20 MB.
func onSmallDisk(f *Fixture) terminal {
	s := open(f.Outside().Mounting(Call(unix.SYS_MOUNT, "str:none", "str:"+f.Home, "str:tmpfs", 0, "str:size=20m")))
	s.run("mkdir -p ~/Projects/app", "cd ~/Projects/app")
	return s
}

// fill writes to a file until the disk has no block left.
func (s terminal) fill(path string) {
	s.F.T.Helper()
	require.Contains(s.F.T, s.Does("cat /dev/zero >>%s", path), "No space left")
}

func TestAsRootUndoWorksOnADiskThatTheSessionFilled(t *testing.T) {
	s := onSmallDisk(NewRootFixture(t))
	s.run("echo precious | tee a b")
	assert.Contains(t, s.Does(contained+`sh -c 'echo bad >a; rm b; cat /dev/zero >log'`), "No space left")
	assert.Contains(t, s.run("$C changes"), "added     log")
	s.run("$C undo")
	assert.Equal(t, "precious\nprecious", s.run("cat a b"))
	assert.Equal(t, "a\nb", s.run("ls -A"))
	s.run("$C cache prune --days 0", "head -c 15000000 /dev/zero >room")
}

func TestAsRootUndoWorksOnADiskThatTheUserFilled(t *testing.T) {
	s := onSmallDisk(NewRootFixture(t))
	s.run("echo precious | tee a b", contained+`sh -c 'echo bad >a; rm b; echo >added'`)
	s.fill("~/filler")
	s.run("$C undo")
	assert.Equal(t, "precious\nprecious", s.run("cat *"))
}

func TestAsRootPruneFreesAFullDisk(t *testing.T) {
	s := onSmallDisk(NewRootFixture(t))
	s.run("head -c 15000000 /dev/urandom >junk", contained+"rm junk")
	s.fill("~/filler")
	s.run("$C cache", "$C cache prune --days 0", "head -c 14000000 /dev/zero >room")
}

func TestAsRootSessionStartsOnAFullDisk(t *testing.T) {
	s := onSmallDisk(NewRootFixture(t))
	s.run("echo precious >a", contained+"sh -c 'echo >added'")
	s.fill("log")
	assert.Contains(t, s.run(contained+"cat a"), "precious")
}

func TestAsRootUndoOfARenameNeedsNoRoom(t *testing.T) {
	s := onSmallDisk(NewRootFixture(t))
	sum := s.run("head -c 12000000 /dev/urandom >data", "sha256sum data")
	s.run(contained+"mv data moved", "$C undo")
	assert.Equal(t, sum, s.run("sha256sum *"))
	s.run("$C undo --redo", "test -f moved", "$C undo")
	assert.Equal(t, sum, s.run("sha256sum *"))
}

func TestAsRootUndoWithNoRoomForACopyLosesNeitherVersion(t *testing.T) {
	s := onSmallDisk(NewRootFixture(t))
	before := s.run("head -c 6000000 /dev/urandom >data", "sha256sum data")
	after := s.run(contained+"sh -c 'echo more >>data'", "sha256sum data")
	s.fill("~/filler")
	s.Does("$C undo")
	assert.Contains(t, []string{before, after}, s.run("sha256sum $(ls -A)"))
	assert.Equal(t, before, s.run("rm ~/filler", "$C undo", "sha256sum $(ls -A)"))
	assert.Equal(t, after, s.run("$C undo --redo", "sha256sum $(ls -A)"))
}
