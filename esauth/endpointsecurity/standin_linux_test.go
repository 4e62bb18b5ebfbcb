package endpointsecurity

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/macos/libes"
	"github.com/contain/contain/internal/macos/libes/dylib"
)

// A standin is testdata/standin, loaded by the binding that macOS uses. It has
// room for one client, so no test here is parallel.
type standin struct {
	lib *libes.Library

	reset    func(newResult, descendantsResult, modeResult, subscribeResult uint32)
	faults   func() string
	draft    func(kind libes.EventType, version, milliseconds, lostBefore, respondResult uint32) uintptr
	discard  func(draft uintptr)
	file     func(draft uintptr, slot int, path string, truncated bool)
	process  func(draft uintptr, slot, pid int, version uint32, ppid int, parentVersion uint32, path string)
	name     func(draft uintptr, name string)
	number   func(draft uintptr, slot int, value uint32)
	argument func(draft uintptr, word string)
	send     func(drafts *uintptr, count, threads, rounds int, tallies *tally)
}

var (
	current  = sync.OnceValues(func() (*standin, error) { return buildStandin() })
	before13 = sync.OnceValues(func() (*standin, error) { return buildStandin("-DBEFORE_13") })
)

func buildStandin(flags ...string) (*standin, error) {
	dir, err := os.MkdirTemp("", "standin")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "standin.so")
	source := "../../testdata/standin/standin.c"
	flags = append(flags, "-shared", "-fPIC", "-pthread", "-O1", "-Wall", "-Wextra", "-o", path, source)
	if output, err := exec.Command("gcc", flags...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("gcc: %w\n%s", err, output)
	}
	s := new(standin)
	if s.lib, err = dylib.Load(path, path); err != nil {
		return nil, err
	}
	handle, err := purego.Dlopen(path, purego.RTLD_NOW)
	if err != nil {
		return nil, err
	}
	for name, function := range map[string]any{
		"reset": &s.reset, "faults": &s.faults, "draft": &s.draft, "discard": &s.discard, "file": &s.file,
		"process": &s.process, "name": &s.name, "number": &s.number, "argument": &s.argument, "send": &s.send,
	} {
		purego.RegisterLibFunc(function, handle, "standin_"+name)
	}
	return s, nil
}

// A system says what the stand-in's calls return. The zero value is macOS 27.
type system struct {
	isOld                                       bool
	newClient, descendants, missMode, subscribe uint32
}

func (sys system) boot(t *testing.T) *standin {
	t.Helper()
	if _, err := exec.LookPath("gcc"); err != nil && os.Getenv("CI") == "" {
		t.Skip("this host lacks gcc")
	}
	build := current
	if sys.isOld {
		build = before13
	}
	s, err := build()
	require.NoError(t, err)
	s.reset(sys.newClient, sys.descendants, sys.missMode, sys.subscribe)
	return s
}

type answer int

const (
	unanswered answer = iota
	allowed
	denied
	notified
	unsubscribed
)

// A tally counts each kind of answer.
type tally [unsubscribed + 1]uint32

// A proc is one image of a process.
type proc struct {
	token, parent libes.Token
	program       string
}

// A message fills the stand-in's slots; its assemble says which event reads which.
type message struct {
	kind         libes.EventType
	actor, other proc
	files        []string // "" leaves one null
	name         string
	numbers      []uint32
	argv         []string

	truncated     int // which file, from 1
	version       uint32
	milliseconds  uint32
	isOverdue     bool
	lostBefore    uint32
	respondResult uint32
}

// flood delivers the messages threads*rounds times each.
func (s *standin) flood(threads, rounds int, messages ...message) []tally {
	var drafts []uintptr
	for _, m := range messages {
		milliseconds := cmp.Or(m.milliseconds, 60_000)
		if m.isOverdue {
			milliseconds = 0
		}
		d := s.draft(m.kind, cmp.Or(m.version, 10), milliseconds, m.lostBefore, m.respondResult)
		defer s.discard(d)
		for slot, p := range []proc{m.actor, m.other} {
			if p != (proc{}) {
				s.process(d, slot, p.token.PID, p.token.Version, p.parent.PID, p.parent.Version, p.program)
			}
		}
		for slot, path := range m.files {
			if path != "" {
				s.file(d, slot, path, m.truncated == slot+1)
			}
		}
		for slot, n := range m.numbers {
			s.number(d, slot, n)
		}
		for _, word := range m.argv {
			s.argument(d, word)
		}
		s.name(d, m.name)
		drafts = append(drafts, d)
	}
	tallies := make([]tally, len(drafts))
	s.send(&drafts[0], len(drafts), threads, rounds, &tallies[0])
	return tallies
}

func (s *standin) deliver(m message) answer {
	return answer(slices.Index(s.flood(1, 1, m)[0][:], 1))
}

// Every other test relies on the stand-in having found no fault, so it must be able to.
func TestStandinNoticesEachFault(t *testing.T) {
	type handler func(*libes.Library, libes.Client, libes.Message, unsafe.Pointer)
	for fault, misbehave := range map[string]handler{
		"released with no answer": func(*libes.Library, libes.Client, libes.Message, unsafe.Pointer) {},
		"a second answer": func(l *libes.Library, c libes.Client, m libes.Message, _ unsafe.Pointer) {
			l.Respond(c, m, true)
			l.Respond(c, m, true)
		},
		"the wrong respond call": func(l *libes.Library, c libes.Client, _ libes.Message, raw unsafe.Pointer) {
			l.RespondAuth(c, raw, 0, false)
		},
		"a cached answer": func(l *libes.Library, c libes.Client, _ libes.Message, raw unsafe.Pointer) {
			l.RespondFlags(c, raw, 0, true)
		},
		"neither allows nor denies": func(l *libes.Library, c libes.Client, _ libes.Message, raw unsafe.Pointer) {
			l.RespondFlags(c, raw, 1, false)
		},
		"after the deadline": func(l *libes.Library, c libes.Client, m libes.Message, _ unsafe.Pointer) {
			for l.AbsoluteTime() <= m.Deadline() {
				continue
			}
			l.Respond(c, m, true)
		},
		"never released": func(l *libes.Library, c libes.Client, m libes.Message, _ unsafe.Pointer) {
			l.Retain(m)
			l.Respond(c, m, true)
		},
		"more than it was retained": func(l *libes.Library, c libes.Client, m libes.Message, _ unsafe.Pointer) {
			l.Respond(c, m, true)
			l.Release(m)
		},
	} {
		t.Run(fault, func(t *testing.T) {
			s := system{}.boot(t)
			block, err := s.lib.Block(func(c libes.Client, m libes.Message) {
				misbehave(s.lib, c, m, *(*unsafe.Pointer)(unsafe.Pointer(&m)))
			})
			require.NoError(t, err)
			var client libes.Client
			require.Zero(t, s.lib.NewClient(&client, block))
			require.Zero(t, s.lib.Subscribe(client, new(libes.AuthOpen), 1))
			s.deliver(message{kind: libes.AuthOpen, milliseconds: 1})
			for _, want := range []string{fault, "still muted", "not cleared", "never deleted"} {
				assert.Contains(t, s.faults(), want)
			}
		})
	}
}
