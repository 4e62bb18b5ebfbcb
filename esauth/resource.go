package esauth

import (
	"cmp"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"

	"github.com/contain/contain/internal/core/resolve"
)

// Evidence says how far a field of a Resource can be trusted.
type Evidence string

// The grades of evidence.
const (
	// Authoritative fields come from resolving the object; decisions rest on them.
	Authoritative Evidence = "authoritative"
	// Supporting fields corroborate the identity, and may be reused by the system.
	Supporting Evidence = "supporting"
	// Advisory fields come from the caller, or from outside the event.
	Advisory Evidence = "advisory"
)

// Field is a value and its evidence label. One that is unavailable has no label.
type Field[T any] struct {
	Value    T        `json:"value"`
	Evidence Evidence `json:"evidence"`
}

// Mount describes how a volume is attached.
type Mount struct {
	Type     string `json:"type"`
	ReadOnly bool   `json:"read_only"`
}

// Resource is the identity of a filesystem object.
type Resource struct {
	RequestedPath  Field[string] `json:"requested_path,omitzero"`
	NormalizedPath Field[string] `json:"normalized_path,omitzero"`
	CanonicalPath  Field[string] `json:"canonical_path,omitzero"`
	// CanonicalBytes is set if CanonicalPath is not UTF-8, which JSON cannot carry.
	CanonicalBytes Field[[]byte] `json:"canonical_bytes,omitzero"`
	// UnicodePath is CanonicalPath in normalisation form C.
	UnicodePath Field[string] `json:"unicode_path,omitzero"`

	Device   Field[uint64]    `json:"device,omitzero"`
	Inode    Field[uint64]    `json:"inode,omitzero"`
	Size     Field[int64]     `json:"size,omitzero"`
	Modified Field[time.Time] `json:"modified,omitzero"`

	// The parent is the nearest directory above that exists.
	ParentPath   Field[string] `json:"parent_path,omitzero"`
	ParentDevice Field[uint64] `json:"parent_device,omitzero"`
	ParentInode  Field[uint64] `json:"parent_inode,omitzero"`

	Volume        Field[string] `json:"volume,omitzero"`
	Mount         Field[Mount]  `json:"mount,omitzero"`
	CaseSensitive Field[bool]   `json:"case_sensitive,omitzero"`

	FileType Field[string] `json:"file_type,omitzero"`
	// Symlinks is "none", "resolved", "dangling" or "loop".
	Symlinks Field[string] `json:"symlinks,omitzero"`
	Exists   Field[bool]   `json:"exists,omitzero"`
}

// identify works out the full identity. It makes system calls, so it runs only
// for events that are recorded, and after they are answered.
func identify(o *resolve.Object) Resource {
	if o == nil {
		return Resource{}
	}
	r := Resource{
		CanonicalPath: Field[string]{o.Path, Authoritative},
		UnicodePath:   Field[string]{norm.NFC.String(o.Path), Supporting},
		Symlinks:      Field[string]{symlinkStatus(o), Authoritative},
		Exists:        Field[bool]{o.Exists(), Authoritative},
	}
	if !utf8.ValidString(o.Path) {
		r.CanonicalBytes = Field[[]byte]{[]byte(o.Path), Authoritative}
	}
	if o.Requested != "" {
		r.RequestedPath = Field[string]{o.Requested, Advisory}
		r.NormalizedPath = Field[string]{o.Normalized(), Advisory}
	}
	if o.Owner == resolve.ForeignProcess || o.Served {
		return r // no file of the host's was looked at
	}
	if st := o.Stat(); o.Exists() {
		r.Device = Field[uint64]{st.ID.Dev, Supporting}
		r.Inode = Field[uint64]{st.ID.Ino, Supporting}
		r.Size = Field[int64]{st.Size, Supporting}
		r.Modified = Field[time.Time]{time.Unix(0, st.Modified).UTC(), Supporting}
		r.FileType = Field[string]{cmp.Or(fileTypes[st.Mode&unix.S_IFMT], "other"), Authoritative}
	}
	if !o.Anonymous {
		r.addSurroundings(o)
	}
	return r
}

func (r *Resource) addSurroundings(o *resolve.Object) {
	dir, parent := o.NearestDir()
	r.ParentPath = Field[string]{dir, Authoritative}
	r.ParentDevice = Field[uint64]{parent.ID.Dev, Supporting}
	r.ParentInode = Field[uint64]{parent.ID.Ino, Supporting}
	if o.IsDir() {
		dir = o.Path // it may be a mount point
	}
	if volume, ok := resolve.VolumeOf(dir); ok {
		r.Volume = Field[string]{volume.ID, Advisory}
		r.Mount = Field[Mount]{Mount{volume.Type, volume.ReadOnly}, Advisory}
		if volume.CaseSensitive != nil {
			r.CaseSensitive = Field[bool]{*volume.CaseSensitive, Advisory}
		}
	}
}

func symlinkStatus(o *resolve.Object) string {
	switch {
	case o.Missing == unix.ELOOP:
		return "loop"
	case len(o.Symlinks) == 0:
		return "none"
	case o.Exists():
		return "resolved"
	}
	return "dangling"
}

var fileTypes = map[uint32]string{
	unix.S_IFREG: "file", unix.S_IFDIR: "directory", unix.S_IFLNK: "symlink", unix.S_IFSOCK: "socket",
	unix.S_IFIFO: "fifo", unix.S_IFCHR: "device", unix.S_IFBLK: "device",
}
