package pty

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/lib/openpty"
	"github.com/contain/contain/internal/test/jobtest"
	"github.com/contain/contain/session"
)

// relayed is a relay whose three streams are a terminal that the test types on.
type relayed struct {
	*terminal.Relay
	typist *os.File // the master of the user's terminal
	user   int
}

func attach(t *testing.T) relayed {
	typist, user, err := openpty.New()
	require.NoError(t, err)
	t.Cleanup(func() {
		typist.Close()
		user.Close()
	})
	fd := int(user.Fd())
	require.NoError(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 11, Col: 22}))
	relay, err := terminal.Attach([3]int{fd, fd, fd}, new(Settings))
	require.NoError(t, err)
	return relayed{relay, typist, fd}
}

func modesOf(t *testing.T, fd int) *unix.Termios {
	modes, err := unix.IoctlGetTermios(fd, terminal.GetModes)
	require.NoError(t, err)
	return modes
}

func readOnce(t *testing.T, fd int) string {
	buf := make([]byte, 100)
	n, err := terminal.Transfer(unix.Read, fd, buf)
	require.NoError(t, err)
	return string(buf[:n])
}

func TestCommandGetsAnotherTerminalOfTheSameSize(t *testing.T) {
	r := attach(t)
	defer r.Close()
	assert.Equal(t, [3]int{r.Controlling, r.Controlling, r.Controlling}, r.Streams)
	own, _ := resolve.Fstat(r.Controlling)
	users, _ := resolve.Fstat(r.user)
	assert.NotEqual(t, users.ID, own.ID)
	size, err := unix.IoctlGetWinsize(r.Controlling, unix.TIOCGWINSZ)
	require.NoError(t, err)
	assert.Equal(t, &unix.Winsize{Row: 11, Col: 22}, size)
}

func TestUsersTerminalIsRawOnlyWhileItIsRelayed(t *testing.T) {
	r := attach(t)
	before := modesOf(t, r.user)
	r.Begin(nil)
	assert.True(t, isMarked(modesOf(t, r.user)))
	assert.True(t, r.Pause())
	assert.Equal(t, before, modesOf(t, r.user))
	r.Keyboard.Resume()
	assert.True(t, isMarked(modesOf(t, r.user)))
	r.Close()
	assert.Equal(t, before, modesOf(t, r.user))
}

func TestOverlappingRunLeavesTheModesToTheFirst(t *testing.T) {
	r := attach(t)
	defer r.Close()
	first, second := &userTerminal{fd: r.user}, &userTerminal{fd: r.user}
	first.enterRaw()
	_, isBorrowed := second.enterRaw()
	assert.True(t, isBorrowed)
	second.Pause()
	assert.True(t, isMarked(modesOf(t, r.user)))
	first.Pause()
	assert.False(t, isMarked(modesOf(t, r.user)))
}

// keyTaker takes each key that is typed alone.
type keyTaker chan string

func (keyTaker) Attach(*terminal.Console, bool) {}
func (keyTaker) WatchOutput([]byte)             {}
func (k keyTaker) TakeInput(typed []byte) bool {
	k <- string(typed)
	return len(typed) == 1
}

func TestCommandGetsTheKeysThatTheInterceptorLeaves(t *testing.T) {
	r, seen := attach(t), make(keyTaker)
	defer r.Close()
	r.Begin(seen)
	for _, keys := range []string{"\x03", "line\n"} {
		_, err := r.typist.WriteString(keys)
		require.NoError(t, err)
		require.Equal(t, keys, <-seen)
	}
	assert.Equal(t, "line\n", readOnce(t, r.Controlling))
	assert.False(t, r.Keyboard.SawInterruptKey())
}

func TestLossOfTheUsersTerminalIsAHangup(t *testing.T) {
	r := attach(t)
	defer r.Close()
	r.Begin(nil)
	require.NoError(t, r.typist.Close())
	_, isOpen := <-r.Hangup
	assert.False(t, isOpen)
}

func TestOnlyAGrantOrLearningSetsTheHook(t *testing.T) {
	hasHook := func(mode plan.Mode, specs ...string) bool {
		j, err := jobtest.Prepare(t, jobtest.Grant(jobtest.Request(t, mode, new(Settings)), specs...), nil)
		require.NoError(t, err)
		return seccomp.HooksOf(j.Session).Terminals != nil
	}
	assert.False(t, hasHook(plan.Default))
	assert.True(t, hasHook(plan.Default, "pty:on"))
	assert.True(t, hasHook(plan.Learn))
}

func TestPTYIsASessionsUntilItsMasterClosesOrTheSessionEnds(t *testing.T) {
	s, other := new(session.Session), new(session.Session)
	open := func() (*os.File, resolve.ID) {
		master, slave, err := openpty.New()
		require.NoError(t, err)
		defer slave.Close()
		st, err := resolve.Fstat(int(slave.Fd()))
		require.NoError(t, err)
		require.NoError(t, keepPeer(s, int(master.Fd())))
		return master, st.ID
	}
	master, id := open()
	assert.True(t, keeper{}.Has(s, id))
	assert.False(t, keeper{}.Has(other, id))
	require.NoError(t, master.Close())
	assert.False(t, keeper{}.Has(s, id))

	master, id = open()
	defer master.Close()
	assert.Len(t, session.State[kept](s).slaves, 1)
	keeper{}.Release(s)
	assert.False(t, keeper{}.Has(s, id))
}
