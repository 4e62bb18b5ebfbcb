// Package esauth is the authorizer: it is asked before each operation, decides, has the answer delivered and records
// what happened. It is portable; its subpackages are the sources of events on each platform.
//
// A [Record] keeps three facts apart: what was observed, what policy decided and what the operating system enforced.
// Records are what programs use from this package, through package launcher or by decoding an audit log.
package esauth

import (
	"strings"
	"time"
)

// FormatVersion is the "v" of every record that this release writes.
const FormatVersion = 1

// RecordType says which fields of a Record are set.
type RecordType string

// The types of record.
const (
	StartRecord    RecordType = "start"
	DecisionRecord RecordType = "decision"
	EndRecord      RecordType = "end"
	ChangeRecord   RecordType = "change"
)

// Record is one line of an audit log.
type Record struct {
	Version int        `json:"v"`
	Type    RecordType `json:"type"`
	Time    time.Time  `json:"time"`
	Session string     `json:"session"`
	Parent  string     `json:"parent,omitempty"`

	// Set in a start record. Children marks the session that the parent's programs share under --children.
	Command  []string             `json:"command,omitzero"`
	Dir      string               `json:"dir,omitempty"`
	Home     string               `json:"home,omitempty"`
	Mode     string               `json:"mode,omitempty"`
	Children bool                 `json:"children,omitempty"`
	Grant    []Granted            `json:"grant,omitzero"`
	Guards   []Guard              `json:"guards,omitempty"`
	Settings []Setting            `json:"settings,omitempty"`
	HeldBy   map[Operation]string `json:"held_by,omitempty"`

	// Set in a decision record.
	Process     Process     `json:"process,omitzero"`
	Observation Observation `json:"observation,omitzero"`
	Policy      Policy      `json:"policy,omitzero"`
	Enforcement Enforcement `json:"enforcement,omitzero"`

	// Set in a change record.
	Change *Change `json:"change,omitempty"`

	// Set in an end record. Status is the exit status of contain.
	Status *int    `json:"status,omitempty"`
	Counts *Counts `json:"counts,omitempty"`
	Ending
	// Ended are processes that outlived the command, and were killed. Both lists stop at 16.
	Ended     []Process   `json:"ended,omitempty"`
	Unreached []Unreached `json:"unreached,omitempty"`
	// Changes is set if the session has a journal.
	Changes *Changes `json:"changes,omitempty"`
	// Overlay is set if the session's files have come to differ from those outside.
	Overlay *Overlay `json:"overlay,omitempty"`
}

// Ending is how a command ended. Exactly one of ExitCode, Signal and StartError is set.
type Ending struct {
	ExitCode *int `json:"exit_code,omitempty"`
	// Signal is a name, such as SIGKILL.
	Signal     string `json:"signal,omitempty"`
	TimedOut   bool   `json:"timed_out,omitempty"`
	StartError string `json:"start_error,omitempty"`
	// Limit is "memory" or "processes", if the session reached that limit.
	Limit string `json:"limit,omitempty"`
	Usage *Usage `json:"usage,omitempty"`
}

// Usage is what a session's processes took.
type Usage struct {
	WallSeconds   float64 `json:"wall_seconds"`
	UserSeconds   float64 `json:"user_seconds"`
	SystemSeconds float64 `json:"system_seconds"`
	// PeakMemory is in bytes. It is the whole tree's under a memory limit, and otherwise the largest process's.
	PeakMemory int64 `json:"peak_memory_bytes"`
}

// Changes counts the files that a session has left otherwise than it found them. Directories are counted apart.
type Changes struct {
	Added       int `json:"added"`
	Modified    int `json:"modified"`
	Deleted     int `json:"deleted"`
	Renamed     int `json:"renamed"`
	Directories int `json:"directories"`
	// Runnable are up to 8 of the files that are likely to be run later, outside.
	Runnable []string `json:"runnable,omitempty"`
	// Git words what happened in git directories, as in "2 commits on main". Their files are not counted above.
	Git []string `json:"git,omitempty"`
	// Committed are up to 8 held paths that the session's commits change. A checkout or merge outside would write them.
	Committed []string `json:"committed,omitempty"`
}

// MaxOverlayList is where each list of an Overlay stops.
const MaxOverlayList = 64

// Overlay says how a session's files differ from those outside. Its paths are absolute.
type Overlay struct {
	// Held are the outermost paths at which the session's changes wait for contain accept. HeldCount counts every path
	// that is held for the project, those of earlier runs included.
	Held      []string `json:"held,omitempty"`
	HeldCount int      `json:"held_count,omitempty"`
	// Tracked are the held files that git tracks, and that a git outside therefore sees as modified.
	Tracked []string `json:"tracked,omitempty"`
	// SetAside are the paths whose held changes gave way to a change outside during the session.
	SetAside []string `json:"set_aside,omitempty"`
	// Unseen are the held paths at which the session saw the real file, since a weaker session had held them.
	// Credentials are those that the weaker session lacked.
	Unseen      []string `json:"unseen,omitempty"`
	Credentials []string `json:"credentials,omitempty"`
	// Masked are the files that the session read with placeholders in them.
	Masked []MaskedFile `json:"masked,omitempty"`
	// Outputs have been copied from a private directory to the real place, since the command line names them.
	Outputs []string `json:"outputs,omitempty"`
	// Private are the other new names at the top of a private directory, and the outputs that could not arrive.
	Private []string `json:"private,omitempty"`
}

// MaskedFile is a file whose secrets a session did not get.
type MaskedFile struct {
	Path string `json:"path"`
	// Names are the keys of the masked values. There are none if the file is masked whole.
	Names []string `json:"names,omitempty"`
	// IsStaged says that git's index now has the placeholders, so a checkout outside would write them over the secrets.
	IsStaged bool `json:"staged,omitempty"`
}

// Change is an addition that the user made to a running session or took back, or a name that a domain admitted.
type Change struct {
	Action  Action   `json:"action"`
	Specs   []string `json:"specs,omitempty"`
	Unguard []string `json:"unguard,omitempty"`
	// Domain is the domain that admitted a name.
	Domain string `json:"domain,omitempty"`
	// Children are the sessions that were open inside the changed session.
	Children []ChildChange `json:"children,omitempty"`
}

// Action is the direction of a change.
type Action string

// The actions.
const (
	Added   Action = "allow"
	Revoked Action = "revoke"
	// Admitted is the first use of a name beneath a domain.
	Admitted Action = "admit"
)

// ChildChange says whether a change reached a child session. IsPrograms marks the session that the command's programs
// share.
type ChildChange struct {
	Session    string `json:"session"`
	IsPrograms bool   `json:"programs,omitempty"`
	HasChanged bool   `json:"changed"`
}

// Unreached is a granted host to which the last connection failed at once.
type Unreached struct {
	Target string `json:"target"`
	Error  string `json:"error"`
}

// Granted is an effective facet, and where it came from.
type Granted struct {
	Spec   string `json:"spec"`
	Origin string `json:"origin"`
}

// Guard is a rule that takes paths out of the grant or, if its kind is "unguard", an exception to such rules.
type Guard struct {
	// Kind is hold, mask, hide, protect, unguard, hide-dotenv or protect-git. The last two have no pattern.
	Kind    string `json:"kind"`
	Pattern string `json:"pattern,omitempty"`
	// Origin is the profile that has it, or "grant" if the user gave it.
	Origin string `json:"origin"`
	// Session is set in a start record, if the guard is that of an enclosing session.
	Session string `json:"session,omitempty"`
}

// String returns the kind and the pattern.
func (g Guard) String() string { return strings.TrimSuffix(g.Kind+" "+g.Pattern, " ") }

// Setting is something else that a session has beside its grant.
type Setting struct {
	// Kind is private, view, no-view, links, loopback, domain, proxy, secret, limit, preferences, live, ask, journal,
	// seed or descriptor, and in a dry run also project, profile, additions or env. The contain command adds what it
	// withheld: dropped-env, dropped-secret and closed-descriptor.
	Kind  string `json:"kind"`
	Value string `json:"value,omitempty"`
	// Origin is the profile that has it, or "grant" if the user gave it.
	Origin string `json:"origin"`
}

// Counts totals the decisions of a session and of its descendants.
type Counts struct {
	Allowed uint64 `json:"allowed"`
	Denied  uint64 `json:"denied"`
	Blocked uint64 `json:"blocked"`
	// Lost is how many records could not be delivered.
	Lost uint64 `json:"lost"`
}

// Process is the caller.
type Process struct {
	PID  int `json:"pid"`
	PPID int `json:"ppid,omitempty"`
	// Name is what the process calls itself, and so proves nothing.
	Name       string `json:"name"`
	Executable string `json:"executable,omitempty"`
}

// Observation is the first fact: what a process asked to do.
type Observation struct {
	Operation Operation `json:"operation"`
	// Call is the system call or event that the operation came from.
	Call     string   `json:"call,omitempty"`
	Resource Resource `json:"resource,omitzero"`
	// Destination is the new name in a rename or link.
	Destination Resource `json:"destination,omitzero"`
	Argv        []string `json:"argv,omitzero"`
	// Target names what is not a file: a host and port, or a process.
	Target string `json:"target,omitempty"`
	// Routine marks a probe that programs expect to fail, such as a look for a
	// file that does not exist. The closing report leaves these out.
	Routine bool `json:"routine,omitempty"`
	// MayMatter marks a probe that would have had a useful answer. The report shows it if nothing else explains a
	// failure.
	MayMatter bool `json:"may_matter,omitempty"`
}

// Decision is what policy made of an operation.
type Decision string

// The decisions.
const (
	Allow       Decision = "allow"
	Deny        Decision = "deny"
	NotGoverned Decision = "not-governed"
)

// Policy is the second fact: what the grant says.
type Policy struct {
	Decision Decision `json:"decision"`
	Reason   string   `json:"reason"`
	// Facet is the spec that allowed the operation, if one did.
	Facet string `json:"facet,omitempty"`
	// Guard is the guard that denied the operation, if one did.
	Guard Guard `json:"guard,omitzero"`
	// DeniedBy is the outermost session whose policy denies the operation.
	DeniedBy string `json:"denied_by,omitempty"`
	// Suggestion is the narrowest spec that is missing. Flags are all the
	// arguments that it takes, which is sometimes more than one spec.
	Suggestion string   `json:"suggestion,omitempty"`
	Flags      []string `json:"flags,omitempty"`
	// Caution is set by contain check, if the flags that it would take are risky.
	Caution string `json:"caution,omitempty"`
}

// Outcome is what became of an operation.
type Outcome string

// The outcomes.
const (
	// Blocked: the kernel accepted the refusal, or a new image was killed before it ran.
	Blocked Outcome = "blocked"
	// Allowed: the supervisor performed or verified the operation.
	Allowed Outcome = "allowed"
	// Passed: the operation was left to the kernel, which may still refuse it.
	Passed Outcome = "passed"
	// NoOutcome: nothing was enforced, or the caller was gone before the answer.
	NoOutcome Outcome = "none"
)

// BySystemLog marks a denial that is known only from macOS's log, which may lack others.
const BySystemLog = "system log"

// ByView marks what the mount view has refused.
const ByView = "view"

// Enforcement is the third fact: what the operating system did.
type Enforcement struct {
	Outcome Outcome `json:"outcome"`
	By      string  `json:"by,omitempty"`
	// Route is "proxy" or "relay" for a connection that is not direct.
	Route string `json:"route,omitempty"`
}

// Operation is what a call comes to, whichever call it was.
type Operation string

// The twelve filesystem operations. No facet grants Unknown.
const (
	Read               Operation = "read"
	Write              Operation = "write"
	Create             Operation = "create"
	Open               Operation = "open"
	Delete             Operation = "delete"
	Rename             Operation = "rename"
	Execute            Operation = "execute"
	MetadataRead       Operation = "metadataRead"
	MetadataWrite      Operation = "metadataWrite"
	DirectoryEnumerate Operation = "directoryEnumerate"
	Link               Operation = "link"
	Unknown            Operation = "unknown"
)

// The operations beyond the filesystem.
const (
	Connect Operation = "connect"
	Listen  Operation = "listen"
	PTY     Operation = "pty"
	Signal  Operation = "signal"
)

// IsRead reports whether the operation only reads a file, a directory or metadata.
func (op Operation) IsRead() bool {
	return op == Read || op == DirectoryEnumerate || op == MetadataRead || op == Open
}
