package plan

import (
	"slices"

	"github.com/contain/contain/esauth"
)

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

// HeldBy returns the holders as a start record has them.
func (p *Plan) HeldBy() map[esauth.Operation]string {
	holders := make(map[esauth.Operation]string, len(p.Rows))
	for _, row := range p.Rows {
		holders[row.Operation] = string(row.Holder)
	}
	return holders
}

// SetRows sets the rows of some operations. Nobody holds any while learning.
func (p *Plan) SetRows(holder Holder, limit string, operations ...esauth.Operation) {
	if p.Learning {
		holder, limit = Nobody, ""
	}
	for _, op := range operations {
		*p.Row(op) = Row{op, holder, limit}
	}
}

// Row returns the row of an operation, which it adds if there is none yet.
func (p *Plan) Row(op esauth.Operation) *Row {
	if i := slices.IndexFunc(p.Rows, func(row Row) bool { return row.Operation == op }); i >= 0 {
		return &p.Rows[i]
	}
	p.Rows = append(p.Rows, Row{Operation: op})
	return &p.Rows[len(p.Rows)-1]
}

const unheldReads = "hard links that were already there and the other end of a pipe are not held, " +
	"nor is /proc, beyond other processes' memory, environment and descriptors"

// describeLinux works the rows out from the floor and the traps. It never looks at the mode.
func (p *Plan) describeLinux() {
	const (
		raced       = "a hard link that was already there and the other end of a pipe are held by the authorizer, and can be raced"
		unheld      = "denials are not explained; hard links that were already there and the other end of a pipe are not held"
		memoryFiles = "; an unsealed memory file can be reopened for writing" // Landlock does not govern them
		metadata    = "a racing program can learn metadata, never contents"
	)
	t := p.Traps
	p.SetRows(Kernel, pick(t.Reads, raced+"; so are the machine-wide files of /proc and what ps shows",
		"denials are not explained; "+unheldReads), esauth.Read)
	p.SetRows(Kernel, pick(t.Reads, "the top of /proc can be listed, and shows every process id; the rest of /proc by a race",
		"denials are not explained; /proc can be listed"), esauth.DirectoryEnumerate)
	p.SetRows(Kernel, pick(t.Any, raced, unheld)+memoryFiles+
		pick(p.Floor.Truncation, "", pick(t.Any, "; the authorizer performs truncation", "; truncate by path is closed")), esauth.Write)
	p.SetRows(Kernel, "", esauth.Create, esauth.Delete, esauth.Rename, esauth.Link)
	p.SetRows(pick(t.Any, Authorizer, Nobody),
		pick(t.Any, "", "modes and times; changing owners, attributes, flags and set-id bits is closed"), esauth.MetadataWrite)
	p.SetRows(pick(t.Stat, Authorizer, Nobody),
		pick(t.Stat, metadata, pick(t.Any, "stat is not held; access, readlink, statfs, attributes and watches still are", "")), esauth.MetadataRead)
	p.SetRows(pick(t.Reads, Authorizer, Nobody), pick(t.Reads, metadata, pick(t.Any, "O_PATH is not held; chdir still is", "")), esauth.Open)
	gate := pick(t.Any, Authorizer, Kernel)
	p.SetRows(gate, pick(t.Any, "says which programs start, not what an allowed one loads", "all programs or none"), esauth.Execute)
	p.SetRows(Kernel, "", esauth.Unknown)
	p.SetRows(gate, pick(t.Any, "", "all hosts or none; Unix sockets are closed"), esauth.Connect)
	p.SetRows(gate, pick(t.Any, "", "all addresses or none; net:connect:* lets UDP ports be bound"), esauth.Listen)
	p.SetRows(Kernel, pick(t.Any, "", "no new ptys"), esauth.PTY)
	p.SetRows(pick(p.Floor.Signals, Kernel, pick(t.Any, Authorizer, Nobody)), "", esauth.Signal)
	p.describeMounts()
	p.describePerformed()
}

func (p *Plan) describeMounts() {
	if !p.IsMounted {
		return
	}
	const shown = "what /proc has, and under pty:on /dev/pts, is not hidden"
	unexplained := pick(p.isChild, "denials within the outermost grant are not explained; ", "")
	if !p.Traps.Reads {
		p.SetRows(Kernel, unexplained+unheldReads, esauth.Read)
	}
	if !p.Asks(esauth.DirectoryEnumerate) {
		p.SetRows(Kernel, unexplained+"/proc can be listed", esauth.DirectoryEnumerate)
	}
	if !p.isChild {
		p.SetRows(Kernel, pick(p.Traps.Stat, "", shown), esauth.MetadataRead)
		p.SetRows(Kernel, pick(p.Asks(esauth.DirectoryEnumerate), "", shown), esauth.Open)
	}
}

func (p *Plan) describePerformed() {
	if p.Performs.Changes {
		p.SetRows(Authorizer, "the kernel refuses every change that the authorizer does not make itself",
			esauth.Write, esauth.Create, esauth.Delete, esauth.Rename, esauth.Link)
	}
	if p.Performs.Reads {
		p.SetRows(Authorizer, "the authorizer opens every file itself", esauth.Read)
	}
	if p.Performs.Listings {
		p.SetRows(Authorizer, "the authorizer opens every directory itself", esauth.DirectoryEnumerate)
	}
}
