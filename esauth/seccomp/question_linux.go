package seccomp

import (
	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/trap"
)

// This file builds the operations that no trapped call waits on.

// Means returns what the session's operations can be run with.
func (b *Sandbox) Means() operation.Means {
	m := operation.Means{Floor: landlock.Floor{Session: b.session}}
	if b.source.mounts != nil {
		m.Mounts = b.source.mounts
	}
	return m
}

// Viewer returns one of the session's threads, for a question. Its lookups change nothing.
func (b *Sandbox) Viewer(tid int) operation.Viewer { return b.question(tid) }

func (b *Sandbox) question(tid int) *call {
	c := &call{Call: &trap.Call{Server: b.server}, source: b.source, sandbox: b, isQuestion: true}
	c.Session, c.TID = b.session, uint32(tid)
	return c
}

// untrappedRead is an open or a stat that the plan may leave to the kernel.
type untrappedRead struct {
	name string
	file place
	// flagsArg is the argument that has the flags, if the call is an open.
	flagsArg int
}

// WaitingRead builds the operation of the untrapped open or stat in which a thread is waiting in the kernel.
// It returns nil for other calls. Another thread can change the path meanwhile, so the result can only explain.
func (b *Sandbox) WaitingRead(tid, number int, args [6]uint64) *operation.Op {
	read, isRead := b.source.reads[number]
	if !isRead {
		return nil
	}
	c := b.question(tid)
	c.Args, c.Event.Call = args, read.name
	name, err := c.name(read.file)
	switch {
	case err != nil || name.IsDescriptor:
		return nil
	case read.flagsArg == absent:
		err = c.BuildInspection(c, esauth.MetadataRead, name)
	default:
		err = c.BuildOpen(c, name, operation.OpenFlags(c.Int(read.flagsArg)))
	}
	if err != nil {
		c.Close()
		return nil
	}
	if c.Object.ByDescriptor {
		c.Event.FDAccess = policy.ReadAccess
	}
	return &c.Op
}
