package journal

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// seeds returns the range in CONTAIN_TEST_SEEDS, such as 1-1000 or 17.
func seeds(t *testing.T) (first, last int) {
	from, to, _ := strings.Cut(cmp.Or(os.Getenv("CONTAIN_TEST_SEEDS"), "1-12"), "-")
	first, err := strconv.Atoi(from)
	require.NoError(t, err)
	last, err = strconv.Atoi(cmp.Or(to, from))
	require.NoError(t, err)
	require.LessOrEqual(t, first, last)
	return first, last
}

// A tally counts undos by their outcome, over all seeds.
type tally struct{ succeeded, exact, conflicted, forced, killed atomic.Int64 }

// The user and two sessions at a time work in one repository, and the user undoes now and then. Whatever anyone writes
// has a token of its own, and an undo of one session must leave everyone else's tokens in place.
func TestToolsUndoKeepsTheWorkOfOtherWriters(t *testing.T) {
	t.Parallel()
	const steps, enoughSeeds = 30, 12
	first, last := seeds(t)
	var counts tally
	t.Cleanup(func() {
		t.Logf("%d undos succeeded, %d of them with a known result; %d had a conflict, %d were forced, %d were killed",
			counts.succeeded.Load(), counts.exact.Load(), counts.conflicted.Load(), counts.forced.Load(),
			counts.killed.Load())
		if last-first+1 >= enoughSeeds {
			assert.Positive(t, min(counts.exact.Load(), counts.conflicted.Load(), counts.forced.Load()))
		}
	})
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed, &counts)
			for range steps {
				w.step()
			}
			for _, s := range slices.Backward(w.sessions) {
				if s.isRunning {
					w.end(s)
				}
				if w.oneIn(2) {
					w.undoPartByPart(s)
				}
				w.undoChecked(s, scope{since: 0}, w.oneIn(2))
			}
		})
	}
}

// An actor is the user or a session.
type actor struct {
	terminal
	name      string
	session   string // the short id, or "" for the user
	isRunning bool
	held      uint64 // the inode that it has open for writing as descriptor 7, or 0
	marks     []mark // the start, and then each checkpoint
	undos     int    // how many can be taken back
}

// A world is the project of one seed, and what the test knows about it. The directory src is tracked by git. Sessions
// churn in churn, and only the user writes in notes.
type world struct {
	repository
	random   *rand.Rand
	counts   *tally
	rudeness int // of 100 steps, about how many are another writer's
	human    *actor
	sessions []*actor
	tokens   map[string]*token
	copies   map[string][]uint64 // the inodes that held each token after the last step
	rows     map[string][]string // the tokens in each version of the database
	history  []string
}

func newWorld(t *testing.T, seed int, counts *tally) *world {
	isReftable := seed%5 == 0
	w := &world{
		repository: withGit(NewFixture(t), isReftable), random: rand.New(rand.NewPCG(uint64(seed), 0)),
		counts: counts, tokens: map[string]*token{}, rows: map[string][]string{},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the steps so far:\n%s", strings.Join(w.history, "\n"))
		}
	})
	w.NeedTools("python3")
	w.rudeness = pick(w, 3, 25, 50)
	if w.oneIn(3) {
		w.flags = append(w.flags, Fast)
	}
	w.Write("sql.py", sqlProgram)
	w.Write(".gitignore", "/churn/\n/notes/\n/dev.db*\n/began-*\n")
	writeFiles(w.Fixture, "src/a", "src/b", "src/c", "src/d/e", "src/d/f", "src/g/h", "notes/todo")
	w.Mkdir("churn/a/a")
	w.Mkdir("churn/b/c")
	w.human = &actor{terminal: open(w.outside()), name: "user"}
	w.do(w.human, map[bool]string{false: "git init -q", true: "git init -q --ref-format=reftable"}[isReftable])
	w.do(w.human, "git add -A; git commit -qm base"+pick(w, "", "; git pack-refs --all"))
	w.do(w.human, fmt.Sprintf("(cd churn; $P churn %d 200)", seed))
	w.do(w.human, sqlCommand("pragma journal_mode="+pick(w, "wal", "delete"), "create table t(x)"))
	w.begin()
	return w
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) note(format string, args ...any) {
	w.history = append(w.history, strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (w *world) running() []*actor {
	return slices.DeleteFunc(slices.Clone(w.sessions), func(s *actor) bool { return !s.isRunning })
}

// step takes one random step. Most are those of the session that has run longest.
func (w *world) step() {
	running := w.running()
	if len(running) == 0 {
		w.begin()
		return
	}
	s := running[0]
	if w.random.IntN(100) < w.rudeness {
		switch n := w.random.IntN(10); {
		case n < 6:
			w.do(w.human, w.work(w.human))
			return
		case n < 7:
			w.race(s)
			return
		case len(running) == 1:
			w.begin()
			return
		}
		s = running[1]
	}
	switch n := w.random.IntN(100); {
	case n < 58:
		w.do(s, w.work(s))
	case n < 62:
		w.holdOrRelease(s)
	case n < 70:
		w.doAside(pick(w, "git status -s", "echo "+w.newToken(w.human)+" >>notes/todo"))
	case n < 82:
		w.checkpoint(s)
	case n < 84:
		w.end(s)
	case n < 86:
		w.kill(s)
	default:
		w.undoAtRandom(pick(w, s, pick(w, w.sessions...)))
	}
}

// do runs a line that may fail, since it comes upon whatever the other steps have left.
func (w *world) do(a *actor, line string) {
	w.note("%s$ %s", a.name, line)
	if output := a.Does("%s", line); output != "" {
		w.note("%s", output)
	}
	w.account(a)
	w.disturb(a)
}

// doAside has the user run a line that must be in no undo's way.
func (w *world) doAside(line string) {
	w.note("user$ %s", line)
	w.human.run(line)
	w.account(w.human)
}

func (w *world) begin() {
	s := &actor{name: fmt.Sprint("s", len(w.sessions)+1), isRunning: true, marks: []mark{{state: w.snapshot()}}}
	s.terminal = open(w.inside())
	s.session = s.id()
	w.sessions = append(w.sessions, s)
	w.note("%s is session %s %s", s.name, s.session, w.flags)
	w.do(s, "echo >began-"+s.name) // A session that changes nothing would leave no journal.
}

func (w *world) end(s *actor) {
	w.note("%s ends", s.name)
	s.Wait().Succeeds()
	s.isRunning, s.held = false, 0
}

// kill kills the supervisor, often in the middle of some changes.
func (w *world) kill(s *actor) {
	w.note("%s is killed", s.name)
	if !w.oneIn(3) {
		s.Begins("cd churn; $P churn %d 100000", w.random.IntN(1000))
		time.Sleep(time.Duration(w.random.IntN(20)) * time.Millisecond)
		w.note("while it churns")
		w.disturb(s)
	}
	s.killSupervisor()
	s.isRunning, s.held = false, 0
	w.account(s)
}

func (w *world) checkpoint(s *actor) {
	by, line := s, "$C checkpoint"
	if w.oneIn(2) {
		by, line = w.human, "$C checkpoint --session "+s.session
	}
	w.note("%s$ %s", by.name, line)
	require.Equal(w.T, fmt.Sprint("checkpoint ", len(s.marks)), by.run(line))
	s.marks = append(s.marks, mark{state: w.snapshot()})
}
