package seccomp

import (
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trace"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// This file has all that a room can add to the handling of calls on Linux.

// Hooks are one session's. They are set before the session is added to a Source.
type Hooks struct {
	// Filler and Openers serve the session and its descendants. Each acts with the supervisor's rights.
	Filler  Filler
	Openers []Opener
	// Amend, if not nil, may change two kinds of operation whose answers depend on the session's mappings, before they
	// are judged: an open that would read a missing file, and a readlink in the session's own part of /proc.
	Amend func(*operation.Op)
	// Narrower is needed by a session that has Children.
	Narrower Narrower
	// Launch has the functions that adjust how the session's command is started.
	Launch []func(*spawn.Command) error

	// The rest is read only from the outermost session, and serves the whole tree.

	// Calls has the functions that edit the source's table of calls, once the table has all of the core's rules.
	Calls     []func(*Source)
	Mounts    Mounts
	Hosts     sockets.Hosts
	Loopback  sockets.Loopback
	Terminals Terminals
	// NewKeeper is needed by a plan that traps the making of sockets.
	NewKeeper func(*trap.Server) sockets.Keeper
	// Substitute, if not nil, returns the text that an allowed read gets in place of a file, or "" for the file itself.
	Substitute func(canonical string) string
	// OnExec, if not nil, is told of each exec that is allowed.
	OnExec func(pid int)
}

func HooksOf(s *session.Session) *Hooks { return session.State[Hooks](s) }

// Filler makes files appear when a session looks for them.
type Filler interface {
	// Fetch follows a lookup, and reports whether the lookup must be made again.
	Fetch(*session.Session, *resolve.Object) (mayHaveChanged bool)
	// Fill precedes the open of a directory.
	Fill(*session.Session, *resolve.Object)
}

// Performer is what a session's policy.Layer must be.
type Performer interface {
	operation.Taker
	// Perform makes an allowed call that meets the layer. The function asUsual makes it on the call's objects.
	Perform(c *trap.Call, asUsual func() trap.Reply) trap.Reply
}

// Opener is shown each open that could change a file or list a directory, before that open is judged.
// It returns nil, or the action that the supervisor performs if the open is allowed.
type Opener func(Opening) (action func() trap.Reply)

// Narrower moves each program that a command starts into the session that those programs share.
type Narrower interface {
	// Step returns what is done to the new image before its first instruction.
	Step(to *session.Session, label uint64) trace.Step
	// GiveLayer answers the image's request for the Landlock layer of that session.
	GiveLayer(*trap.Call) error
	// MayBeSibling reports whether a process is in the caller's session, but may come from another of the command's
	// programs, which Landlock keeps the caller from reaching. IsSibling reports whether that is certain.
	MayBeSibling(c *trap.Call, pid int) bool
	IsSibling(c *trap.Call, pid int) bool
}

// Terminals opens terminals, and knows which session each pty belongs to. Without it, no terminal can be opened.
type Terminals interface {
	// Open performs an allowed open of the call's object. The function reopen opens that very inode.
	Open(c *trap.Call, flags int, reopen func(flags int) (int, error)) (int, error)
	// Adopt makes a command's controlling terminal the session's. In a child session it must already be the parent's.
	Adopt(s *session.Session, slave int)
	// Has reports whether the session itself has made or adopted a pty whose master is still open.
	Has(s *session.Session, slave resolve.ID) bool
	// Release forgets the ptys of a session that has ended.
	Release(*session.Session)
}

// Mounts is the mount namespace that a tree of sessions lives in. The supervisor stays among the host's mounts,
// and judges every call by the host's paths.
type Mounts interface {
	resolve.Mounts
	operation.Mounts
	// Name returns where one of the host's files is in the namespace.
	Name(canonical string) string
	// Reopener returns how to open a call's object in the namespace, or nil if the host's descriptor will do.
	Reopener(c *trap.Call, flags int) func(flags int) (int, error)
	// LinkUnnamed gives a name in a directory to an O_TMPFILE file that was made in the namespace.
	LinkUnnamed(file *resolve.Object, dir int, canonical string) error
	// NoteAllowed is shown each allowed event before its call goes ahead.
	NoteAllowed(*event.Event)
	// NoteMove is told of a rename that the supervisor is about to perform.
	NoteMove(from, to *resolve.Object)
	// HasSharedMemory reports whether the namespace has made the outermost session's /dev/shm.
	HasSharedMemory() bool
	// HostOwner returns what the ids in a chown mean on the host.
	HostOwner(user, group int) (int, int)
	// WhileIdle runs something that stops this process, at a moment when all its threads can stop.
	WhileIdle(stop func())
}
