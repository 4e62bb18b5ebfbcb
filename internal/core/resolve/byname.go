package resolve

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxNamedLinks is MAXSYMLINKS on macOS.
const maxNamedLinks = 32

// speller returns the path by which the kernel knows an existing file, given
// one that leads to it with no symlink.
type speller func(name string, st *Stat) string

// findByName is the lookup of a system that has no handles to walk by, and on
// which one file has many spellings. It is portable so that Linux can test it.
func findByName(name, base string, followLast bool, spell speller) (*Object, error) {
	o := &Object{Requested: name, Base: base, Path: "/", WantsDir: strings.HasSuffix(name, "/"), statted: true}
	if name == "" {
		o.Missing = unix.ENOENT
		return o, nil
	}
	if !path.IsAbs(name) {
		name = base + "/" + name
	}
	root, err := Lstat("/")
	if err != nil {
		return nil, err
	}
	o.stat = root
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		step := rest[0]
		rest = rest[1:]
		if !o.IsDir() {
			return o.stopAt(o.Path, step, rest, unix.ENOTDIR)
		}
		if step == "" || step == "." {
			continue
		}
		if step == ".." {
			o.Left = append(o.Left, o.Path)
		}
		next := path.Join(o.Path, step)
		st, err := Lstat(next)
		if err != nil {
			return o.stopAt(o.Path, step, rest, err)
		}
		next = spell(next, &st)
		if !st.Is(unix.S_IFLNK) || len(rest) == 0 && !followLast {
			o.Path, o.stat = next, st
			continue
		}
		target, err := os.Readlink(next)
		o.Symlinks = append(o.Symlinks, next)
		if len(o.Symlinks) > maxNamedLinks {
			err = unix.ELOOP
		}
		if err != nil {
			return o.stopAt(o.Path, step, rest, err)
		}
		rest = append(strings.Split(target, "/"), rest...)
		if path.IsAbs(target) {
			o.Path, o.stat = "/", root
		}
	}
	return o, nil
}

// stopAt makes o the missing file that the remaining steps name.
func (o *Object) stopAt(dir, step string, rest []string, cause error) (*Object, error) {
	if !errors.As(cause, &o.Missing) {
		return nil, cause
	}
	o.CutShort = slices.ContainsFunc(rest, func(step string) bool { return step != "" })
	steps := slices.Concat([]string{dir, step}, rest)
	// Nothing can be said of where ".." leads from a place that is not there.
	if i := slices.Index(steps, ".."); i >= 0 {
		steps = steps[:i]
	}
	o.Path, o.stat = path.Join(steps...), Stat{}
	return o, nil
}

// spellByListing finds a file's name in its directory. The file's identity
// decides, so no rule of folding can make one file stand for another.
func spellByListing(name string, st *Stat) string {
	dir, err := os.Open(Dir(name))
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
		if st.Links > 1 && !st.Is(unix.S_IFDIR) && !strings.EqualFold(entry, typed) {
			continue
		}
		if found, err := Lstat(path.Join(Dir(name), entry)); err == nil && found.ID == st.ID {
			return path.Join(Dir(name), entry)
		}
	}
	return name
}
