package overlay

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/room/overlay/held"
)

// The supervisor lists a directory that has held entries, or through which granted paths show. To trap every listing
// would slow each walk of a tree, and a filter sees only a descriptor's number. So such a directory gets a marked
// number, which is one of the last eight in each 64, and only listings and duplicates of those numbers are trapped.

const (
	markBits = 0x38
	// headroom is how many free numbers must lie below a marked one. The kernel gives out the lowest number, so no
	// other thread gets to the marked one first.
	headroom = 24
	// firstPlace is the lowest position in a merged listing. The position of a name is a hash of the name, so that it
	// stays the same while other names come and go.
	firstPlace = 1 << 30
)

// marking keeps two calls from choosing one number. No other lock is taken under it.
var marking sync.Mutex

// extraNames returns the names that a directory may have beside the host's, and whether its listing may differ at all.
func extraNames(c *trap.Call, dir *resolve.Object) (names []string, isMerged bool) {
	p := c.Session.Policy
	if l, hasLayer := p.Layer.(*layer); hasLayer && (dir.Stored != "" || l.HasEntries(dir.Path)) {
		names, isMerged = l.Names(dir.Path), true
	}
	if m, hasMapper := p.Mapper.(*mapper); hasMapper && !c.Plan.IsMounted {
		names = append(names, m.namesShownIn(dir.Path)...)
	}
	return names, isMerged || names != nil
}

// openMerged is a seccomp.Opener.
func openMerged(c seccomp.Opening) func() trap.Reply {
	if c.Kind != esauth.DirectoryEnumerate || c.Flags.Has(unix.O_CREAT) {
		return nil
	} else if _, isMerged := extraNames(c.Call, &c.Object); !isMerged {
		return nil
	}
	return func() trap.Reply {
		fd, err := c.Reopen(int(c.Flags & (unix.O_NONBLOCK | unix.O_NOATIME | unix.O_DIRECTORY)))
		if err != nil {
			return trap.Failure(err)
		}
		return giveMarked(c.Call, fd, 0, c.Flags.Has(unix.O_CLOEXEC))
	}
}

// giveMarked hands a descriptor over under a marked number, and closes it.
func giveMarked(c *trap.Call, fd, lowest int, closeOnExec bool) trap.Reply {
	defer unix.Close(fd)
	marking.Lock()
	defer marking.Unlock()
	for number, free := 0, 0; ; number++ {
		if procfs.HasDescriptor(c.Thread(), number) {
			continue
		} else if free++; free <= headroom || number&markBits != markBits || number < lowest {
			continue
		}
		given, err := c.Listener.InstallAs(c.ID, fd, number, closeOnExec)
		if errors.Is(err, unix.EBADF) {
			err = unix.EMFILE // the number is past the caller's limit
		}
		if !errors.Is(err, unix.EBUSY) {
			return trap.Result(given, err)
		}
	}
}

func addListings(source *seccomp.Source) {
	if !source.Server().Plan.Traps.Reads {
		return
	}
	isMarked := filter.Masked(0, markBits, markBits)
	source.Trap(unix.SYS_GETDENTS64, "getdents64", ifMerged(list), trap.If(isMarked))
	source.Trap(unix.SYS_DUP, "dup", ifMerged(duplicate), trap.If(isMarked))
	others, dup := source.Server().Table[unix.SYS_FCNTL], ifMerged(duplicate)
	fcntl := func(c *trap.Call) error {
		if c.Int(1) == unix.F_DUPFD || c.Int(1) == unix.F_DUPFD_CLOEXEC {
			return dup(c)
		}
		return others.Handle(c)
	}
	source.Server().Table.Trap(unix.SYS_FCNTL, others.Name, fcntl, slices.Concat(others.Rule, filter.Rule{
		trap.If(isMarked, filter.Is(1, unix.F_DUPFD)), trap.If(isMarked, filter.Is(1, unix.F_DUPFD_CLOEXEC)),
	})...)
}

// openDir is a caller's descriptor of a merged directory.
type openDir struct {
	*trap.Call
	extra       []string
	position    int
	closeOnExec bool
}

// ifMerged leaves a call to the kernel unless its descriptor is of a merged directory, or was when its listing began.
func ifMerged(handle func(openDir) trap.Reply) func(*trap.Call) error {
	return func(c *trap.Call) error {
		if p := c.Session.Policy; p.Layer == nil && p.Mapper == nil {
			return c.Reply(trap.PassOn)
		}
		o := &c.Object
		if c.View().Descriptor(o, c.Int(0)) != nil || !o.IsDir() || o.Unlinked ||
			!c.Session.Policy.Reach(o.Path).Visible() {
			return c.Reply(trap.PassOn)
		}
		info, _ := procfs.DescriptorInfo(c.Thread(), c.Int(0))
		flags := info.Bits("flags", 8)
		d := openDir{Call: c, position: info.Int("pos"), closeOnExec: flags&unix.O_CLOEXEC != 0}
		var isMerged bool
		d.extra, isMerged = extraNames(c, o)
		// The policy must allow the listing, since another thread may have swapped the descriptor.
		c.Event.Object = o
		isOurs := d.position == 0 && isMerged || d.position >= firstPlace && d.position < 1<<31-1 && d.wasMerged()
		if !isOurs || flags&unix.O_PATH != 0 || !c.Authorizer.Allows(c.Session, esauth.DirectoryEnumerate, &c.Event) {
			return c.Reply(trap.PassOn)
		}
		return c.Reply(c.AsCaller(func() trap.Reply { return handle(d) }))
	}
}

// merged has each directory that has been listed here. On some filesystems the kernel's positions look like ours.
var merged sync.Map

func (d openDir) wasMerged() bool {
	_, wasMerged := merged.Load(d.Object.Path)
	return wasMerged
}

// share returns a descriptor that has the caller's position and moves it. Where the host refuses to copy the caller's,
// as Docker does, it puts a new one in the place of that.
func (d openDir) share() (int, error) {
	fd, err := procfs.CopyDescriptor(d.Thread(), d.Int(0))
	if err == nil {
		return fd, nil
	} else if fd, err = d.Object.Reopen(unix.O_RDONLY | unix.O_DIRECTORY); err != nil {
		return -1, err
	}
	if _, err = unix.Seek(fd, int64(d.position), unix.SEEK_SET); err == nil {
		_, err = d.Listener.InstallAs(d.ID, fd, d.Int(0), d.closeOnExec)
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

func duplicate(d openDir) trap.Reply {
	fd, err := d.share()
	if err != nil {
		return trap.Failure(err)
	} else if d.Number == unix.SYS_DUP {
		return giveMarked(d.Call, fd, 0, false)
	}
	return giveMarked(d.Call, fd, min(d.Int(2), 1<<20), d.Int(1) == unix.F_DUPFD_CLOEXEC)
}

func placeOf(name string) int {
	return firstPlace + int(crc32.ChecksumIEEE([]byte(name))%(firstPlace-1))
}

// list handles getdents64. It looks each name up as the caller would, so a listing agrees with lstat.
func list(d openDir) trap.Reply {
	merged.Store(d.Object.Path, true)
	names, _ := held.List(d.Object.Path) // the host may have no such directory
	names = slices.DeleteFunc(slices.Concat(names, d.extra, []string{".", ".."}), func(name string) bool {
		return placeOf(name) <= d.position
	})
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(placeOf(a)-placeOf(b), strings.Compare(a, b)) })
	var records []byte
	whole, end := 0, d.position // names with one position must come in one call
	names = slices.Compact(names)
	for i, name := range names {
		if i > 0 && placeOf(name) != placeOf(names[i-1]) {
			whole, end = len(records), placeOf(names[i-1])
		}
		if records = d.appendRecord(records, name); len(records) > int(uint32(d.Args[2])) {
			if records = records[:whole]; whole == 0 {
				return trap.Failure(unix.EINVAL)
			}
			return d.reply(records, end)
		}
	}
	return d.reply(records, 2*firstPlace-2)
}

func (d openDir) appendRecord(records []byte, name string) []byte {
	var o resolve.Object
	p := d.Session.Policy
	err := d.View().Lookup(&o, unix.AT_FDCWD, path.Join(p.Name(d.Object.Path), name), resolve.Entry)
	defer o.Close()
	if err != nil || !o.Exists() || !p.Reach(o.Path).Visible() {
		return records
	}
	size := (19 + len(name) + 8) &^ 7 // the fixed fields, the name and its NUL, rounded up to eight bytes
	record := binary.NativeEndian.AppendUint64(make([]byte, 0, size), o.Stat().ID.Ino)
	record = binary.NativeEndian.AppendUint64(record, uint64(placeOf(name)))
	record = binary.NativeEndian.AppendUint16(record, uint16(size))
	record = append(append(record, byte(o.Stat().Kind()>>12)), name...)
	return append(records, record[:size]...)
}

func (d openDir) reply(records []byte, position int) trap.Reply {
	if len(records) == 0 {
		return trap.Done(nil)
	}
	fd, err := d.share()
	if err != nil {
		return trap.Failure(err)
	}
	defer unix.Close(fd)
	if err = d.Write(1, records); err == nil {
		_, err = unix.Seek(fd, int64(position), unix.SEEK_SET)
	}
	return trap.Result(len(records), err)
}

// namesShownIn returns the names in a directory of a private directory that may mean the host's files.
func (m *mapper) namesShownIn(canonical string) (names []string) {
	if name := m.nameOf(canonical); name != canonical {
		if n := m.policy.Node(name); n != nil {
			names = n.Names()
		}
	}
	return names
}
