package endpointsecurity

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/libes"
	"github.com/contain/contain/internal/macos/seatbelt"
)

// A translation turns an event into its checks. With none, there is nothing to rule on.
type translation func(*reader) []check

// translations has every AUTH event that is subscribed to, but for exec. The numbers are offsets in the event.
var translations = map[libes.EventType]translation{
	libes.AuthOpen:     (*reader).open,
	libes.AuthMmap:     (*reader).mmap,
	libes.AuthFcntl:    (*reader).fcntl,
	libes.AuthTruncate: onFile(esauth.Write, 0),
	libes.AuthReaddir:  onFile(esauth.DirectoryEnumerate, 0),
	libes.AuthSearchFS: (*reader).search,
	libes.AuthChdir:    onFile(esauth.Open, 0),

	libes.AuthCreate:       (*reader).create,
	libes.AuthUnlink:       onFile(esauth.Delete, 0),
	libes.AuthRename:       (*reader).rename,
	libes.AuthLink:         (*reader).link,
	libes.AuthClone:        (*reader).clone,
	libes.AuthCopyFile:     (*reader).copyFile,
	libes.AuthExchangeData: (*reader).exchange,

	libes.AuthReadlink:    onMetadata(0),
	libes.AuthGetAttrList: onMetadata(24),
	libes.AuthGetExtAttr:  onMetadata(0),
	libes.AuthListExtAttr: onMetadata(0),
	libes.AuthFSGetPath:   onMetadata(0),

	libes.AuthSetAttrList:   onFile(esauth.MetadataWrite, 24),
	libes.AuthSetExtAttr:    onFile(esauth.MetadataWrite, 0),
	libes.AuthDeleteExtAttr: onFile(esauth.MetadataWrite, 0),
	libes.AuthSetFlags:      onFile(esauth.MetadataWrite, 8),
	libes.AuthSetMode:       onFile(esauth.MetadataWrite, 8),
	libes.AuthSetOwner:      onFile(esauth.MetadataWrite, 8),
	libes.AuthSetACL:        onFile(esauth.MetadataWrite, 0),
	libes.AuthUtimes:        (*reader).utimes,

	libes.AuthUIPCBind:    (*reader).bind,
	libes.AuthUIPCConnect: (*reader).connect,

	libes.AuthSignal:            onProcess(8, event.Event{}),
	libes.AuthProcSuspendResume: onProcess(0, event.Event{}),
	libes.AuthProcCheck:         onProcess(0, event.Event{Routine: true}),
	libes.AuthGetTask:           onProcess(0, event.Event{Debugs: true}),
	libes.AuthGetTaskRead:       onProcess(0, event.Event{Debugs: true}),

	libes.AuthChroot:   onFile(esauth.Unknown, 0),
	libes.AuthMount:    unknown,
	libes.AuthRemount:  unknown,
	libes.AuthKextLoad: unknown,
	libes.AuthSetTime:  unknown,
}

// reader copies an event out of its message, and notes why it cannot be trusted.
type reader struct {
	*request
	libes.Payload
	refusal string
}

func (r *request) translate() []check {
	translate, known := translations[r.message.Type()]
	switch isExec := r.message.Type() == libes.AuthExec; {
	case r.member.stage == spawning, r.member.stage == wrapping && !isExec:
		return nil // the system's own program, setting up the floor
	case isExec:
		translate = (*reader).exec
	case !known:
		translate = unknown
	}
	in := &reader{request: r, Payload: r.message.Event()}
	checks := translate(in)
	if in.refusal == "" {
		checks = slices.DeleteFunc(checks, r.isLeftToSeatbelt)
	}
	for i := range checks {
		checks[i].Refusal = in.refusal
	}
	return checks
}

// isLeftToSeatbelt matches what every profile allows: bash's here-documents, and the list of devices for ttyname.
func (r *request) isLeftToSeatbelt(c check) bool {
	switch c.op { //nolint:exhaustive // the others are always judged
	case esauth.Read, esauth.Write, esauth.Create, esauth.Delete, esauth.MetadataRead:
		return seatbelt.IsHereDocument(c.Object.Path)
	case esauth.DirectoryEnumerate:
		return c.Object.Path == "/dev" && r.member.session.Policy.PTY()
	}
	return false
}

func (r *reader) object(file *libes.File) *resolve.Object {
	switch {
	case file == nil:
		r.refusal = "the event names no file"
		return resolve.Known("", resolve.Stat{})
	case file.Truncated:
		r.refusal = "the path is too long to be reported whole"
	}
	return resolve.Known(file.Path, file.Stat)
}

func (r *reader) file(offset int) *resolve.Object { return r.object(r.File(offset)) }

// entry reads a directory, and after it a name that is not yet there. The name
// keeps the caller's spelling: folding it could only make more paths match.
func (r *reader) entry(offset int) *resolve.Object {
	dir, name := r.file(offset), r.Text(offset+8)
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		r.refusal = "the new name is not a single component"
	}
	return &resolve.Object{Path: strings.TrimSuffix(dir.Path, "/") + "/" + name, Missing: unix.ENOENT}
}

// destination reads a tagged union: a file that exists, or a new entry.
func (r *reader) destination(offset int) *resolve.Object {
	const existing, fresh = 0, 1
	switch r.Uint32(offset) {
	case existing:
		return r.file(offset + 8)
	case fresh:
		return r.entry(offset + 8)
	}
	return r.object(nil)
}

func (r *reader) on(op esauth.Operation, o *resolve.Object) check {
	c := check{op: op, Event: event.Event{Object: o}}
	if o.Stat().Is(unix.S_IFCHR) {
		// All may use these two, which lead to a terminal of the caller's own.
		isShared := o.Path == "/dev/ptmx" || o.Path == "/dev/tty"
		c.Own = isShared && op != esauth.MetadataWrite || r.source.tree.ownsTerminal(r.member.session, o.Path)
	}
	return c
}

func onFile(op esauth.Operation, offset int) translation {
	return func(r *reader) []check { return []check{r.on(op, r.file(offset))} }
}

// systemLinks are the same on every Mac. What lies behind them is judged in its turn.
var systemLinks = []string{"/etc", "/tmp", "/var", "/dev/stdin", "/dev/stdout", "/dev/stderr"}

// onMetadata also serves each symlink that a lookup crosses.
func onMetadata(offset int) translation {
	return func(r *reader) []check {
		o := r.file(offset)
		if r.refusal == "" && (slices.Contains(systemLinks, o.Path) || isDescriptor(o)) {
			return nil
		}
		c := r.on(esauth.MetadataRead, o)
		c.Attributes = true
		if o.Stat().Is(unix.S_IFLNK) {
			c.complete = func(c *check) { c.Second = r.source.find.Describe(o.Path) }
		}
		return []check{c}
	}
}

func unknown(*reader) []check { return []check{{op: esauth.Unknown}} }

func (r *reader) open() []check {
	// These are the kernel's flags, and not those of open(2).
	const reads, writes, appends, truncates = 0x1, 0x2, 0x8, 0x400
	flags, o := r.Uint32(0), r.file(8)
	op := esauth.Read
	switch {
	case flags&(reads|writes|appends|truncates) == 0:
		op = esauth.Open
	case isTerminal(o):
		op = esauth.PTY
	case flags&(writes|appends|truncates) != 0:
		op = esauth.Write
	case o.Path == "/":
		op = esauth.Open // the loader does this for every program; listing it is another event
	case o.IsDir():
		op = esauth.DirectoryEnumerate
	}
	c := r.on(op, o)
	c.GivesWriter = flags&writes != 0
	if isDescriptor(o) {
		c.FDAccess = policy.WriteAccess // a dup, which the kernel gives no more access than the original has
	}
	return []check{c}
}

func isDescriptor(o *resolve.Object) bool { return path.Dir(o.Path) == "/dev/fd" }

// isTerminal goes by name, since pseudo-terminals get their major numbers at boot.
func isTerminal(o *resolve.Object) bool {
	return o.Stat().Is(unix.S_IFCHR) &&
		(o.Path == "/dev/ptmx" || strings.HasPrefix(o.Path, "/dev/tty") || strings.HasPrefix(o.Path, "/dev/pty"))
}

func (r *reader) mmap() []check {
	const writable, shared = 0x2, 0x1
	if r.Uint32(0)&writable != 0 && r.Uint32(8)&shared != 0 {
		return []check{r.on(esauth.Write, r.file(24))}
	}
	return []check{r.on(esauth.Read, r.file(24))}
}

func (r *reader) fcntl() []check {
	// These two change a file through a descriptor that is open for reading.
	const makeCompressed, transferExtents = 80, 110
	if command := r.Uint32(8); command == makeCompressed || command == transferExtents {
		return []check{r.on(esauth.Write, r.file(0))}
	}
	return nil
}

// search lists a whole volume, whichever of its directories is named.
func (r *reader) search() []check {
	root := resolve.Known("/", resolve.Stat{Mode: unix.S_IFDIR})
	return []check{r.on(esauth.DirectoryEnumerate, r.file(24)), r.on(esauth.DirectoryEnumerate, root)}
}

// create may be an open with O_CREAT, which no open event follows. The event does not tell the access mode.
func (r *reader) create() []check {
	checks := r.replace(r.destination(0))
	for i := range checks {
		checks[i].GivesWriter = true
	}
	return checks
}

// replace is the creation of a file, which also changes any that is there.
func (r *reader) replace(o *resolve.Object) []check {
	if o.Exists() {
		return []check{r.on(esauth.Write, o), r.on(esauth.Create, o)}
	}
	return []check{r.on(esauth.Create, o)}
}

func (r *reader) rename() []check {
	return []check{{op: esauth.Rename, Event: event.Event{Object: r.file(0), Second: r.destination(8)}}}
}

func (r *reader) link() []check {
	return []check{{op: esauth.Link, Event: event.Event{Object: r.file(0), Second: r.entry(8)}}}
}

func (r *reader) clone() []check {
	return []check{r.on(esauth.Read, r.file(0)), r.on(esauth.Create, r.entry(8))}
}

func (r *reader) copyFile() []check {
	source := []check{r.on(esauth.Read, r.file(0))}
	if existing := r.File(8); existing != nil {
		return append(source, r.replace(r.object(existing))...)
	}
	return append(source, r.replace(r.entry(16))...)
}

func (r *reader) exchange() []check {
	return []check{r.on(esauth.Write, r.file(0)), r.on(esauth.Write, r.file(8))}
}

func (r *reader) utimes() []check {
	c := r.on(esauth.MetadataWrite, r.file(0))
	c.TimesOnly = true
	return []check{c}
}

func (r *reader) bind() []check { return []check{r.on(esauth.Create, r.entry(0))} }

func (r *reader) connect() []check {
	if o := r.file(0); o.Path != seatbelt.ResolverSocket || r.refusal != "" {
		return []check{r.on(esauth.Connect, o)}
	}
	return nil
}

func onProcess(offset int, kind event.Event) translation {
	return func(r *reader) []check {
		target := r.Process(offset)
		if target != nil && target.Token == r.actor.Token || target == nil && kind.Routine {
			return nil // about the caller itself, or about the system
		}
		e := kind
		if target != nil {
			e.Target = "process " + strconv.Itoa(target.Token.PID)
			e.Own = r.source.tree.ownsProcess(r.member.session, target)
		}
		return []check{{op: esauth.Signal, Event: e}}
	}
}
