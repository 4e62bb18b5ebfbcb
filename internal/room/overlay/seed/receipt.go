package seed

import (
	"crypto/sha256"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// ReceiptsDir, at the top of a cache, has a receipt for each copy, and the copies that are still being made. Its name
// has the version of this format. A receipt is a symlink: its name is a hash of the copy's path and state, and its
// target is the version of the source. So a file that a session has made or changed has no receipt.
//
// A session can forge a receipt, but only to have a file replaced that it could have replaced itself.
const ReceiptsDir = ".contain-seed-v1"

// settleTime is how long a file must be left alone before its times are sure to show the next change.
const settleTime = 2 * time.Second

// version identifies what is at a path of the source. The zero value is nothing.
type version struct {
	stamp [12]byte
	isDir bool
	// isRecent says that a write may be under way, or may follow within the same tick of the file's clock. The
	// version changes when that is over, so that such a file is copied once more.
	isRecent bool
}

func versionOf(st resolve.Stat) version {
	if st.Is(unix.S_IFDIR) {
		return version{stamp: [12]byte{1}, isDir: true}
	}
	sum := sha256.Sum256(fmt.Append(nil, st.ID, st.Size, st.Modified, st.Changed))
	return version{stamp: [12]byte(sum[:12]), isRecent: time.Since(time.Unix(0, st.Changed)) < settleTime}
}

func (v version) exists() bool { return v != version{} }

func (v version) String() string { return fmt.Sprintf("%x-%t", v.stamp, v.isRecent) }

// receipt is what is known of one file in a cache.
type receipt struct {
	isThere, isDir, isCopy bool
	// name is where the file's receipt is, or would be.
	name    string
	version string
}

// receipt looks up the file at a path as a copy of name. The two differ while a file is being moved in or out.
func (c cache) receipt(at, name string, f *format) (r receipt) {
	info, err := c.Lstat(at)
	if err != nil {
		return r
	}
	// The ctime is left out, since a package manager changes it by linking the file into a project.
	state := fmt.Append(nil, info.Sys().(*syscall.Stat_t).Ino)
	switch {
	case info.IsDir():
	case f != nil && f.identity != nil:
		text, _ := c.readRecord(at) // one that cannot be read matches no receipt
		state = f.identity(text)
	default:
		state = fmt.Appendf(state, " %d %d", info.Size(), info.ModTime().UnixNano())
	}
	sum := sha256.Sum256(append([]byte(name+"\x00"), state...))
	r = receipt{isThere: true, isDir: info.IsDir(), name: fmt.Sprintf("%s/%x", ReceiptsDir, sum[:16])}
	r.version, err = c.Readlink(r.name)
	r.isCopy = err == nil
	return r
}

// writeReceipt replaces an existing receipt atomically, since a copy must never be seen without a receipt.
func (c cache) writeReceipt(r receipt, v version) error {
	if !r.isCopy && c.Symlink(v.String(), r.name) == nil {
		return nil
	}
	draft := draftName()
	if err := c.Symlink(v.String(), draft); err != nil {
		return err
	}
	return c.Rename(draft, r.name)
}
