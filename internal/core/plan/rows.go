package plan

import (
	"slices"

	"github.com/contain/contain/esauth"
)

// Holder is who refuses an operation that is not granted.
type Holder string

// The holders.
const (
	// Kernel enforces even if the authorizer is raced, wrong or dead.
	Kernel     Holder = "kernel"
	Authorizer Holder = "authorizer"
	Nobody     Holder = "nobody"
)

// Row is the guarantee for one operation.
type Row struct {
	Operation esauth.Operation `json:"operation"`
	Holder    Holder           `json:"held_by"`
	// Limit is what the holder does not enforce, if anything.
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

// SetRows sets the rows of some operations. Nobody enforces any operation while learning.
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

const (
	unenforcedLinks = "hard links that were already there and the other end of a pipe are not held"
	unenforcedReads = unenforcedLinks + ", nor is /proc, beyond other processes' memory, environment and descriptors"
)

// describeLinux works the rows out from the floor and the traps. It never looks at the mode.
func (p *Plan) describeLinux() {
	const (
		raced = "a hard link that was already there and the other end of a pipe are held by the authorizer, " +
			"and can be raced"
		unexplained = "denials are not explained; "
		memoryFiles = "; an unsealed memory file can be reopened for writing" // Landlock does not govern them
		metadata    = "a racing program can learn metadata, never contents"
	)
	// The rows start as those of a session with no authorizer.
	truncation := pick(p.Traps.Any, "; the authorizer performs truncation", "; truncate by path is closed")
	writing := memoryFiles + pick(p.Floor.Truncation, "", truncation)
	p.SetRows(Kernel, unexplained+unenforcedReads, esauth.Read)
	p.SetRows(Kernel, unexplained+"/proc can be listed", esauth.DirectoryEnumerate)
	p.SetRows(Kernel, unexplained+unenforcedLinks+writing, esauth.Write)
	p.SetRows(Kernel, "", esauth.Create, esauth.Delete, esauth.Rename, esauth.Link)
	const closedChanges = "changing owners, attributes, flags and set-id bits is closed"
	p.SetRows(Nobody, "modes and times; "+closedChanges, esauth.MetadataWrite)
	p.SetRows(Nobody, "", esauth.MetadataRead, esauth.Open)
	p.SetRows(Kernel, "all programs or none", esauth.Execute)
	p.SetRows(Kernel, "", esauth.Unknown)
	p.SetRows(Kernel, "all hosts or none; Unix sockets are closed", esauth.Connect)
	p.SetRows(Kernel, "all addresses or none; net:connect:* lets UDP ports be bound", esauth.Listen)
	p.SetRows(Kernel, pick(p.Traps.Any, "", "no new ptys"), esauth.PTY)
	p.SetRows(pick(p.Floor.Signals, Kernel, pick(p.Traps.Any, Authorizer, Nobody)), "", esauth.Signal)
	if p.Traps.Any {
		p.SetRows(Kernel, raced+writing, esauth.Write)
		p.SetRows(Authorizer, "", esauth.MetadataWrite, esauth.Connect, esauth.Listen)
		p.SetRows(Nobody, "stat is not held; access, readlink, statfs, attributes and watches still are",
			esauth.MetadataRead)
		p.SetRows(Nobody, "O_PATH is not held; chdir still is", esauth.Open)
		p.SetRows(Authorizer, "says which programs start, not what an allowed one loads", esauth.Execute)
	}
	if p.Traps.Reads {
		p.SetRows(Kernel, raced+"; so are the machine-wide files of /proc and what ps shows", esauth.Read)
		p.SetRows(Kernel, "the top of /proc can be listed, and shows every process id; the rest of /proc by a race",
			esauth.DirectoryEnumerate)
		p.SetRows(Authorizer, metadata, esauth.Open)
	}
	if p.Traps.Stat {
		p.SetRows(Authorizer, metadata, esauth.MetadataRead)
	}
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
		p.SetRows(Kernel, unexplained+unenforcedReads, esauth.Read)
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
