package endpointsecurity

import (
	"fmt"
	"slices"
	"sync"

	"github.com/contain/contain/internal/macos/libes"
	"github.com/contain/contain/session"
)

// wrapperPath is the program that applies the floor and then starts the command.
const wrapperPath = "/usr/bin/sandbox-exec"

// member is one image of one process in a session.
type member struct {
	session *session.Session
	stage   stage
	// isCommand marks the command's own process, whose execs keep its session.
	isCommand bool
	started   int64

	// The rest is guarded by the tree's lock.
	presence presence
	origin   origin
	// replaces is the image whose exec this one waits on.
	replaces *member
}

type stage uint8

const (
	running  stage = iota
	spawning       // the supervisor's child, before its exec
	wrapping       // sandbox-exec
)

// presence is how sure it is that a member's pid is still its own.
type presence uint8

const (
	present   presence = iota
	announced          // an exec has asked for it, and may yet fail
	doubtful           // its exec failed, which may have ended it with no event
)

// tree resolves audit tokens to sessions. Membership comes from the kernel's fork and exec events alone, so nothing
// that a process does can change it.
type tree struct {
	supervisor int

	mu      sync.Mutex
	root    *session.Session
	expects bool // the command has yet to start
	members map[libes.Token]*member
	// adopted are children that were heard from before their fork was.
	adopted   map[libes.Token]bool
	terminals map[string]*session.Session
}

func newTree(supervisor int) tree {
	return tree{
		supervisor: supervisor,
		members:    map[libes.Token]*member{},
		adopted:    map[libes.Token]bool{},
		terminals:  map[string]*session.Session{},
	}
}

func (t *tree) expect(s *session.Session, terminal string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.root, t.expects = s, true
	if terminal != "" {
		t.terminals[terminal] = s
	}
}

func (t *tree) governed() *session.Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.root
}

// lookUp returns the member that a process is, or nil for an outsider. The caller holds t.mu.
func (t *tree) lookUp(p *libes.Process) *member {
	if m := t.members[p.Token]; m != nil {
		return m
	}
	parent := t.members[p.Parent]
	if parent == nil {
		return nil
	}
	t.adopted[p.Token] = true
	return t.addChild(parent, p)
}

func (t *tree) addChild(parent *member, child *libes.Process) *member {
	m := &member{session: parent.session, started: child.Started}
	t.members[child.Token] = m
	return m
}

// admit resolves the actor of an AUTH event. An exec's new image joins here, before it can run.
func (t *tree) admit(message libes.Message, actor *libes.Process) (m *member, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m = t.lookUp(actor)
	if m != nil {
		m.presence = present
	}
	if message.Type() != libes.AuthExec {
		return m, nil
	}
	target := message.Event().Process(execTarget)
	// The command is known by its exec, which waits for an answer. The news of a
	// fork can be late, and so be that of a child from before Govern.
	if m == nil && t.expects && actor.Parent.PID == t.supervisor {
		t.expects = false
		m = &member{session: t.root, stage: spawning, isCommand: true, started: actor.Started}
		t.members[actor.Token] = m
		if target.Executable.Path != wrapperPath {
			err = fmt.Errorf("the command started as %q, and not as %s", target.Executable.Path, wrapperPath)
		}
	}
	if m != nil {
		t.addImage(m, target)
	}
	return m, err
}

func (t *tree) addImage(old *member, target *libes.Process) *member {
	m := &member{session: old.session, isCommand: old.isCommand, started: old.started}
	m.presence, m.replaces = announced, old
	if old.stage == spawning {
		m.stage = wrapping
	}
	if !old.isCommand && old.session.Children != nil {
		m.session = old.session.Children
	}
	t.members[target.Token] = m
	return m
}

// follow applies a NOTIFY event.
func (t *tree) follow(message libes.Message, actor *libes.Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch e := message.Event(); message.Type() {
	case libes.NotifyFork:
		child, parent := e.Process(0), t.lookUp(actor)
		if t.adopted[child.Token] {
			delete(t.adopted, child.Token) // and it may have gone by now
		} else if parent != nil {
			t.addChild(parent, child)
		}
	case libes.NotifyExec:
		t.finishExec(actor, e.Process(execTarget))
	case libes.NotifyExit:
		if m := t.lookUp(actor); m != nil && m.presence == announced {
			m.replaces.presence = doubtful
		}
		delete(t.members, actor.Token)
	case libes.NotifyPTYGrant:
		name := slavePath(e.Uint32(0))
		delete(t.terminals, name)
		if m := t.lookUp(actor); m != nil {
			t.terminals[name] = m.session
		}
	case libes.NotifyPTYClose:
		delete(t.terminals, slavePath(e.Uint32(0)))
	}
}

func (t *tree) finishExec(actor, target *libes.Process) {
	m := t.members[target.Token]
	if old := t.members[actor.Token]; m == nil && old != nil {
		m = t.addImage(old, target)
	}
	if m != nil {
		delete(t.members, actor.Token)
		m.presence, m.replaces = present, nil
	}
}

func slavePath(device uint32) string { return fmt.Sprintf("/dev/ttys%03d", libes.Minor(device)) }

func (t *tree) ownsTerminal(s *session.Session, path string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return s.Contains(t.terminals[path])
}

func (t *tree) ownsProcess(s *session.Session, p *libes.Process) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A session inferred from the parent is not cached: the target may already have exited.
	m := t.members[p.Token]
	if m == nil {
		m = t.members[p.Parent]
	}
	return m != nil && s.Contains(m.session)
}

func (t *tree) originOf(m *member) origin {
	t.mu.Lock()
	defer t.mu.Unlock()
	return m.origin
}

func (t *tree) setOrigin(image libes.Token, o origin) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.members[image]; m != nil {
		m.origin = o
	}
}

// pids lists the members that exist. They are about to be signalled, so a
// doubtful one counts only if its pid has not passed to another process.
func (t *tree) pids(started func(pid int) int64) []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	var pids []int
	for token, m := range t.members {
		// An adopted process may only have been heard from after its exit.
		isSure := m.presence == present && !t.adopted[token]
		if isSure || m.presence != announced && started(token.PID) == m.started {
			pids = append(pids, token.PID)
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}
