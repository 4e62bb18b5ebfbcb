// Package byname looks paths up on macOS, which has no handles to walk by, and on which one file has many
// spellings. It is portable so that Linux can test it.
package byname

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is MAXSYMLINKS on macOS.
const maxLinks = 32

// Result is where a lookup ended. The fields mean what they do in a resolve.Object.
type Result struct {
	Path           string
	Stat           unix.Stat_t
	Missing        unix.Errno
	CutShort       bool
	Symlinks, Left []string
}

// Speller returns the path by which the kernel knows an existing file, given a path to the file that has no symlink.
type Speller func(name string, st *unix.Stat_t) string

// Find looks a path up. A relative path starts from base.
func Find(name, base string, followLast bool, spell Speller) (*Result, error) {
	o := &Result{Path: "/"}
	if name == "" {
		o.Missing = unix.ENOENT
		return o, nil
	}
	if !path.IsAbs(name) {
		name = base + "/" + name
	}
	var root unix.Stat_t
	if err := unix.Lstat("/", &root); err != nil {
		return nil, err
	}
	o.Stat = root
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		step := rest[0]
		rest = rest[1:]
		if o.Stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			return o.stopAt(step, rest, unix.ENOTDIR)
		}
		if step == "" || step == "." {
			continue
		}
		if step == ".." {
			o.Left = append(o.Left, o.Path)
		}
		next := path.Join(o.Path, step)
		var st unix.Stat_t
		if err := unix.Lstat(next, &st); err != nil {
			return o.stopAt(step, rest, err)
		}
		next = spell(next, &st)
		if st.Mode&unix.S_IFMT != unix.S_IFLNK || len(rest) == 0 && !followLast {
			o.Path, o.Stat = next, st
			continue
		}
		target, err := os.Readlink(next)
		o.Symlinks = append(o.Symlinks, next)
		if len(o.Symlinks) > maxLinks {
			err = unix.ELOOP
		}
		if err != nil {
			return o.stopAt(step, rest, err)
		}
		rest = append(strings.Split(target, "/"), rest...)
		if path.IsAbs(target) {
			o.Path, o.Stat = "/", root
		}
	}
	return o, nil
}

// stopAt makes o the missing file that the remaining steps name.
func (o *Result) stopAt(step string, rest []string, cause error) (*Result, error) {
	if !errors.As(cause, &o.Missing) {
		return nil, cause
	}
	o.CutShort = slices.ContainsFunc(rest, func(step string) bool { return step != "" })
	steps := slices.Concat([]string{o.Path, step}, rest)
	// Nothing can be said of where ".." leads from a place that is not there.
	if i := slices.Index(steps, ".."); i >= 0 {
		steps = steps[:i]
	}
	o.Path, o.Stat = path.Join(steps...), unix.Stat_t{}
	return o, nil
}

// SpellByListing finds a file's name in its directory. The file's identity
// decides, so no rule of case folding can make one file stand for another.
func SpellByListing(name string, st *unix.Stat_t) string {
	dir, err := os.Open(path.Dir(name))
	if err != nil {
		return name
	}
	defer dir.Close()
	entries, _ := dir.Readdirnames(0)
	typed := path.Base(name)
	if slices.Contains(entries, typed) {
		return name
	}
	for _, entry := range entries {
		// Of several links to the file, only the one that was meant will do.
		if st.Nlink > 1 && st.Mode&unix.S_IFMT != unix.S_IFDIR && !strings.EqualFold(entry, typed) {
			continue
		}
		if candidate := path.Join(path.Dir(name), entry); Names(candidate, st) {
			return candidate
		}
	}
	return name
}

// Names reports whether the entry at a path is the file that st describes.
func Names(name string, st *unix.Stat_t) bool {
	var found unix.Stat_t
	return unix.Lstat(name, &found) == nil && found.Dev == st.Dev && found.Ino == st.Ino
}
