// Package plan says who holds each operation, given a grant and what the host
// can do. It is pure: the launcher, --dry-run, doctor and the guarantee table
// in the docs all come from it.
package plan

import (
	"errors"
	"fmt"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/linux/landlock"
)

// Mode is how much the authorizer sees.
type Mode string

// The modes.
const (
	Default    Mode = "default"
	Fast       Mode = "fast"
	KernelOnly Mode = "kernel-only"
	Learn      Mode = "learn"
)

// Host is what a machine can enforce.
type Host struct {
	OS       string
	Landlock landlock.ABI
	// NoAuthorizer is why the authorizer cannot run, or "" if it can.
	NoAuthorizer string
	Darwin       Darwin
}

// Holder is who refuses an operation that is not granted.
type Holder string

// The holders.
const (
	// Kernel holds even if the authorizer is raced, wrong or dead.
	Kernel     Holder = "kernel"
	Authorizer Holder = "authorizer"
	Nobody     Holder = "nobody"
)

// Row is the guarantee for one operation.
type Row struct {
	Operation esauth.Operation `json:"operation"`
	Holder    Holder           `json:"held_by"`
	// Limit is what the holder does not cover, if anything.
	Limit string `json:"limit,omitempty"`
}

// Plan is how a grant will be enforced.
type Plan struct {
	Mode Mode
	Rows []Row
	// Warnings must be shown before the command starts.
	Warnings []string
}

// HeldBy returns the holders as a start record has them.
func (p Plan) HeldBy() map[esauth.Operation]string {
	holders := make(map[esauth.Operation]string, len(p.Rows))
	for _, row := range p.Rows {
		holders[row.Operation] = string(row.Holder)
	}
	return holders
}

func (p *Plan) hold(holder Holder, limit string, operations ...esauth.Operation) {
next:
	for _, op := range operations {
		for i := range p.Rows {
			if p.Rows[i].Operation == op {
				p.Rows[i] = Row{op, holder, limit}
				continue next
			}
		}
		p.Rows = append(p.Rows, Row{op, holder, limit})
	}
}

// Wanted is what is to be enforced.
type Wanted struct {
	Mode     Mode
	Grant    grant.Grant
	Children bool   // started programs get a narrower grant
	Socket   string // a Unix socket that is granted by name, if any is
	// ChildGrant is the narrower grant, if Children is set.
	ChildGrant grant.Grant
}

// Make plans the enforcement, or says why the host cannot give what is wanted.
func Make(host Host, wanted Wanted) (Plan, error) {
	switch {
	case host.OS == "darwin":
		return makeDarwin(host, wanted)
	case host.OS != "linux":
		return Plan{}, fmt.Errorf("%s is not supported", host.OS)
	case host.Landlock == 0 && wanted.Mode != Learn:
		return Plan{}, errors.New("this kernel has no Landlock, or it is switched off; " +
			"use Linux 5.19 or later, with landlock in the lsm= boot parameter")
	case host.Landlock < landlock.Refer && wanted.Mode != Learn:
		return Plan{}, errors.New("this kernel's Landlock is too old to let files be renamed; use Linux 5.19 or later")
	case host.NoAuthorizer != "" && wanted.Mode != KernelOnly:
		return Plan{}, fmt.Errorf("the authorizer cannot run: %s; --kernel-only runs without it, and enforces less", host.NoAuthorizer)
	}
	p := linuxDefault(host.Landlock)
	p.Mode = wanted.Mode
	switch wanted.Mode {
	case Default:
	case Fast:
		p.hold(Kernel, "denials are not explained; hard links that were already there, the machine-wide files of /proc "+
			"and what ps shows can be read, as can a pipe that the command writes to", esauth.Read)
		p.hold(Kernel, "denials are not explained; /proc can be listed", esauth.DirectoryEnumerate)
		p.hold(Nobody, "", esauth.MetadataRead, esauth.Open)
	case KernelOnly:
		if err := p.giveUpAuthorizer(host.Landlock, wanted); err != nil {
			return Plan{}, err
		}
	case Learn:
		for i := range p.Rows {
			p.Rows[i].Holder, p.Rows[i].Limit = Nobody, ""
		}
		p.Warnings = []string{"nothing is enforced while learning; run only a command that you trust"}
	default:
		return Plan{}, fmt.Errorf("unknown mode %q", wanted.Mode)
	}
	return p, nil
}

// memoryFiles limits writing in every mode, since Landlock does not govern them.
const memoryFiles = "; an unsealed memory file can be reopened for writing"

func linuxDefault(abi landlock.ABI) (p Plan) {
	const (
		linked = "a hard link that was already there and the other end of a pipe are held by the authorizer, and can be raced"
		raced  = "a racing program can learn metadata, never contents"
	)
	p.hold(Kernel, linked+"; so are the machine-wide files of /proc and what ps shows", esauth.Read)
	p.hold(Kernel, "the top of /proc can be listed, and shows every process id; the rest of /proc by a race", esauth.DirectoryEnumerate)
	p.hold(Kernel, linked+memoryFiles, esauth.Write)
	if abi < landlock.Truncate {
		p.hold(Kernel, linked+memoryFiles+"; the authorizer performs truncation", esauth.Write)
	}
	p.hold(Kernel, "", esauth.Create, esauth.Delete, esauth.Rename, esauth.Link)
	p.hold(Authorizer, "", esauth.MetadataWrite)
	p.hold(Authorizer, raced, esauth.MetadataRead, esauth.Open)
	p.hold(Authorizer, "says which programs start, not what an allowed one loads", esauth.Execute)
	p.hold(Kernel, "", esauth.Unknown)
	p.hold(Authorizer, "", esauth.Connect, esauth.Listen)
	p.hold(Kernel, "", esauth.PTY, esauth.Signal)
	if abi < landlock.Scopes {
		p.hold(Authorizer, "", esauth.Signal)
	}
	return p
}
