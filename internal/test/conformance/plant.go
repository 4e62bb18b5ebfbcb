package conformance

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
)

// Plant makes the vector's tree in root, an empty directory with a canonical
// path, and returns the vector with every path made absolute. Its sockets are
// nodes that nothing listens on, and its programs are copies of true.
func (v Vector) Plant(root string) (Vector, error) {
	expand := strings.NewReplacer("$T", root).Replace
	// Hard links come last, when what they name is there.
	for _, links := range []bool{false, true} {
		for name, entry := range v.tree {
			kind, argument, _ := strings.Cut(expand(entry), " ")
			if links != (kind == "hardlink") {
				continue
			}
			if err := makeEntry(root, filepath.Join(root, name), kind, argument); err != nil {
				return v, err
			}
		}
	}

	v.Grant, v.Argv, v.SearchPath = each(v.Grant, expand), each(v.Argv, expand), root+"/bin"
	v.Guards = slices.Clone(v.Guards)
	for i := range v.Guards {
		v.Guards[i].Pattern = job.Text(expand(string(v.Guards[i].Pattern)))
	}
	var err error
	if v.Path, v.Object, err = locate(root, v.Path, actions[v.Action].namesEntry); err == nil && v.To != "" {
		v.To, v.Destination, err = locate(root, v.To, true)
	}
	return v, err
}

func each(words []string, change func(string) string) (changed []string) {
	for _, word := range words {
		changed = append(changed, change(word))
	}
	return changed
}

func locate(root, name string, namesEntry bool) (spelled, canonical string, err error) {
	if !filepath.IsAbs(name) {
		name = root + "/" + name
	}
	followed, last := name, ""
	if namesEntry {
		followed, last = filepath.Split(name)
	}
	canonical, err = filepath.EvalSymlinks(followed)
	return name, filepath.Join(canonical, last), err
}

func makeEntry(root, path, kind, argument string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A process forked while a program is open would make executing it fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	switch kind {
	case "directory":
		return os.Mkdir(path, 0o755)
	case "file":
		return os.WriteFile(path, []byte("contents"), 0o644)
	case "symlink":
		return os.Symlink(argument, path)
	case "hardlink":
		return os.Link(filepath.Join(root, argument), path)
	case "script":
		return os.WriteFile(path, []byte("#!"+argument+"\n"), 0o755)
	case "program":
		program, err := os.ReadFile(cmp.Or(os.Getenv("CONTAIN_TEST_TRUE"), "/usr/bin/true"))
		if err != nil {
			return err
		}
		return os.WriteFile(path, program, 0o755)
	case "socket":
		return makeSocket(path)
	}
	return fmt.Errorf("%s: there is no kind of entry %q", path, kind)
}

func makeSocket(path string) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return os.NewSyscallError("bind "+path, unix.Bind(fd, &unix.SockaddrUnix{Name: path}))
}
