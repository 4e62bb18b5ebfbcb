package seed

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// maxAttempts bounds how often a file is copied again because it changed meanwhile.
const maxAttempts = 3

// cache is a seed's directory. A session can write there, so no symlink may be followed out of the directory.
type cache struct{ *os.Root }

// openCache opens a cache. If fills is set, it first makes the cache's directory and the receipts' directory.
func openCache(canonical string, fills bool) (cache, error) {
	if !fills {
		root, err := resolve.OpenRoot(canonical)
		return cache{root}, err
	}
	root, err := makeRoot(canonical)
	if err == nil {
		_ = root.Mkdir(ReceiptsDir, 0o700) // the directory usually exists
	}
	return cache{root}, err
}

func makeRoot(canonical string) (*os.Root, error) {
	root, err := resolve.OpenRoot(canonical)
	if !errors.Is(err, unix.ENOENT) {
		return root, err
	}
	above, err := makeRoot(resolve.Dir(canonical))
	if err != nil {
		return nil, err
	}
	defer above.Close()
	_ = above.Mkdir(path.Base(canonical), 0o700) // another run may be first
	return resolve.OpenRoot(canonical)
}

func draftName() string { return ReceiptsDir + "/draft-" + rand.Text() }

// draft copies a file, with its mode and time, to a temporary name that no tool reads. It returns the version copied.
func (c cache) draft(source string, f *format) (name string, v version, err error) {
	name, err = draftName(), unix.EAGAIN
	for attempt := 0; attempt < maxAttempts && errors.Is(err, unix.EAGAIN); attempt++ {
		if v, err = c.copyOnce(source, name, f); err != nil {
			_ = c.Remove(name) // it may not have been made
		}
	}
	return name, v, err
}

// copyOnce fails with EAGAIN if the source changed while it was being read.
func (c cache) copyOnce(source, name string, f *format) (v version, err error) {
	from, err := openCanonical(source, unix.S_IFREG)
	if err != nil {
		return v, err
	}
	defer from.Close()
	before, err := resolve.Fstat(int(from.Fd()))
	if err != nil {
		return v, err
	}
	v = versionOf(before)
	contents, err := f.contents(from)
	if err != nil {
		return v, err
	}
	to, err := c.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(before.Mode).Perm())
	if err != nil {
		return v, err
	}
	_, err = io.Copy(to, contents)
	err = errors.Join(err, to.Close(), c.Chtimes(name, time.Time{}, time.Unix(0, before.Modified)))
	if err != nil {
		return v, err
	}
	if after, err := resolve.Fstat(int(from.Fd())); err != nil || versionOf(after).stamp != v.stamp {
		return v, unix.EAGAIN
	}
	return v, nil
}

// place renames a draft to its final name, if the name is free or has an earlier copy.
func (c cache) place(draft, name string, f *format, v version) error {
	given := c.receipt(draft, name, f)
	err := c.writeReceipt(given, v)
	if err == nil {
		err = c.rename(draft, name, noReplace)
	}
	if !errors.Is(err, fs.ErrExist) {
		if err != nil {
			c.discard(draft, given, name, f)
		}
		return err
	}
	// Another supervisor may have been first, and a session may already be using its copy.
	err = nil
	present := c.receipt(name, name, f)
	if present.isCopy && !present.isDir && (present.version != v.String() || present.name == given.name) {
		// A session may write the file just after the check above, so the file that is swapped out is checked again.
		if err = c.rename(draft, name, exchange); err == nil {
			if out := c.receipt(draft, name, f); out.isThere && !out.isCopy {
				err = c.rename(draft, name, exchange)
			}
		}
	}
	c.discard(draft, c.receipt(draft, name, f), name, f)
	return err
}

// discard removes a draft of a name. It removes the draft's receipt too, unless the file at the name shares it.
func (c cache) discard(draft string, r receipt, name string, f *format) {
	// The receipt goes first. Once the inode is free, another supervisor's copy may get it, and so the same receipt.
	if r.isThere && r.name != c.receipt(name, name, f).name {
		_ = c.Remove(r.name)
	}
	_ = c.Remove(draft) // what stays only takes up space
}

// removeCopy leaves alone a file that a session has written, even at the last moment.
func (c cache) removeCopy(name string, f *format) error {
	if present := c.receipt(name, name, f); !present.isCopy || present.isDir {
		return nil
	}
	aside := draftName()
	if err := c.Rename(name, aside); err != nil {
		return err
	}
	r := c.receipt(aside, name, f)
	if !r.isCopy {
		return c.rename(aside, name, noReplace)
	}
	c.discard(aside, r, name, f)
	return nil
}

func (c cache) makeDir(name string) error {
	if err := c.Mkdir(name, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return c.writeReceipt(c.receipt(name, name, nil), versionOf(resolve.Stat{Mode: unix.S_IFDIR}))
}

// removeDir fails if a session has put something in the directory.
func (c cache) removeDir(name string, r receipt) error {
	err := c.inParent(name, func(dir int, base string) error { return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) })
	if err != nil {
		return err
	}
	return c.Remove(r.name)
}

// rename takes noReplace or exchange. Where the filesystem lacks them, as NFS does, it uses link or a plain rename.
func (c cache) rename(from, to string, how uint) error {
	err := c.inParent(from, func(fromDir int, fromBase string) error {
		rename := func(toDir int, toBase string) error { return renameAt(fromDir, fromBase, toDir, toBase, how) }
		return c.inParent(to, rename)
	})
	switch {
	case !errors.Is(err, unix.EINVAL):
		return err
	case how == exchange:
		return c.Rename(from, to)
	}
	if err := c.Link(from, to); err != nil {
		return err
	}
	return c.Remove(from)
}

func (c cache) inParent(name string, do func(dir int, base string) error) error {
	dir, err := c.OpenFile(path.Dir(name), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return do(int(dir.Fd()), path.Base(name))
}

// readRecord does not wait on a FIFO that a session has put in a record's place.
func (c cache) readRecord(name string) ([]byte, error) {
	file, err := c.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readRecord(file)
}
