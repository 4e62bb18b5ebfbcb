package seed

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/atomicfile"
)

// Sweep readies a cache that was filled without receipts or checks. It removes the copies that still match their
// source, which are fetched again when they are needed, and the names that Only excludes. It cleans each other record.
func (s *Seed) Sweep() error {
	c, err := openCache(s.Dir, false)
	if isAbsent(err) {
		return nil // nothing can have been copied there
	} else if err != nil {
		return err
	}
	defer c.Close()
	return s.sweepDir(c, ".")
}

func (s *Seed) sweepDir(c cache, dir string) (failure error) {
	for _, entry := range entriesOf(path.Join(s.Dir, dir)) {
		name := path.Join(dir, entry)
		info, err := c.Lstat(name)
		if err != nil || entry == ReceiptsDir {
			continue
		}
		original, _, _ := resolve.LstatEntry(s.Source + "/" + name) // with none, nothing matches
		switch {
		case info.IsDir():
			// An empty directory may be all that a listing left of another project's package.
			if err = s.sweepDir(c, name); original.Is(unix.S_IFDIR) {
				_ = c.Remove(name)
			}
		case !info.Mode().IsRegular():
		case s.Only.exclude(name) || original.Size == info.Size() && original.Modified == info.ModTime().UnixNano():
			err = c.Remove(name)
		default:
			err = c.cleanInPlace(name, formatOf(s.Source+"/"+name))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

func (c cache) cleanInPlace(name string, f *format) error {
	if f == nil {
		return nil
	}
	file, err := c.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return c.Remove(name)
	}
	defer file.Close()
	contents, err := f.contents(file)
	if err != nil {
		return c.Remove(name)
	}
	cleaned, isRecord := contents.(*bytes.Reader)
	if !isRecord {
		return nil
	}
	if err := c.Remove(name); err != nil { // so that the credential is gone even if the write fails
		return err
	}
	return atomicfile.Replace(c.Root, name, 0o600, func(to *os.File) error {
		_, err := cleaned.WriteTo(to)
		return err
	})
}
