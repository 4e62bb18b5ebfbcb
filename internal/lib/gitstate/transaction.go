package gitstate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/gitdata"
)

// lockPatience is how long one transaction waits for git's locks, in all.
const lockPatience = time.Second

// transaction changes files by git's protocol: whoever creates NAME.lock may change NAME. It writes the new contents
// before it changes any name, so a full disk stops it while nothing has changed. After an error it does nothing more.
type transaction struct {
	// root is the common directory. New files take their permissions from it, which suits a shared repository too.
	root     string
	dirMode  uint32
	patience time.Duration
	// owned holds the lock files and temporary files that the transaction must remove.
	owned map[string]bool
	steps []func() error
	err   error
	// claim is the root, which is locked so that no other transaction is at work. It is nil if that has failed.
	claim *os.File
}

// ownMark is a mode bit that git never sets, and that a transaction's files have until they are in place. So the lock
// files of a transaction that was killed can be told from git's.
const ownMark = unix.S_ISVTX

func hasOwnMark(file string) bool {
	info, err := os.Lstat(file)
	return err == nil && info.Mode().IsRegular() && info.Mode()&fs.ModeSticky != 0
}

func begin(root string) *transaction {
	var st unix.Stat_t
	err := unix.Lstat(root, &st)
	mode := uint32(st.Mode) & (0o777 | unix.S_ISGID)
	t := &transaction{root: root, dirMode: mode, patience: lockPatience, owned: map[string]bool{}, err: err}
	if dir, err := gitdata.OpenDir(root); err == nil && unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		t.claim = dir
	} else if err == nil {
		dir.Close()
	}
	return t
}

func (t *transaction) fail(err error) { t.err = cmp.Or(t.err, err) }

// inParent calls act with a descriptor of a file's directory, which it reaches through no symlink.
func inParent(file string, act func(dir int, name string) error) error {
	dir, err := gitdata.OpenDir(path.Dir(file))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := act(int(dir.Fd()), path.Base(file)); err != nil {
		return &fs.PathError{Op: "change", Path: file, Err: err}
	}
	return nil
}

func unlink(file string, flags int) error {
	return inParent(file, func(dir int, name string) error { return unix.Unlinkat(dir, name, flags) })
}

// making is inParent, but first makes the missing directories beneath the root.
func (t *transaction) making(file string, act func(dir int, name string) error) error {
	err := inParent(file, act)
	if !errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(path.Dir(file), t.root+"/") {
		return err
	}
	err = t.making(path.Dir(file), func(dir int, name string) error { return unix.Mkdirat(dir, name, t.dirMode) })
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return inParent(file, func(dir int, name string) error {
		_ = unix.Fchmod(dir, t.dirMode) // this only overrides the umask, and another user may have made the directory
		return act(dir, name)
	})
}

// create makes an empty file, and waits if the name is taken. A file that the transaction already owns stays.
func (t *transaction) create(file string) error {
	const pause = 10 * time.Millisecond
	for !t.owned[file] {
		err := t.making(file, func(dir int, name string) error {
			fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600|ownMark)
			if err != nil {
				return err
			}
			t.owned[file] = true
			return unix.Close(fd)
		})
		if !errors.Is(err, fs.ErrExist) {
			return err
		} else if t.claim != nil && hasOwnMark(file) && unlink(file, 0) == nil {
			continue
		} else if t.patience <= 0 {
			return fmt.Errorf("git is at work in the repository, or left a lock file behind: %w", err)
		}
		time.Sleep(pause)
		t.patience -= pause
	}
	return nil
}

// lock succeeds without a lock file if a file is in the way, as ref a is for a/b. Git cannot make a/b then either.
func (t *transaction) lock(lockFile string) {
	if t.err != nil {
		return
	}
	if err := t.create(lockFile); !errors.Is(err, unix.ENOTDIR) {
		t.err = err
	}
}

// write fills a temporary file, and gives it the permissions of the file that it will replace.
func (t *transaction) write(temporary, file string, contents []byte) error {
	if err := t.create(temporary); err != nil {
		return err
	}
	return inParent(temporary, func(dir int, name string) error {
		mode := t.dirMode & 0o666
		var st unix.Stat_t
		err := unix.Fstatat(dir, path.Base(file), &st, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && st.Mode&unix.S_IFMT == unix.S_IFREG {
			mode = uint32(st.Mode) & 0o777
		}
		fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		out := os.NewFile(uintptr(fd), temporary)
		defer out.Close()
		if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || st.Nlink != 1 || st.Size != 0 {
			return errors.New("another process replaced it")
		}
		if unix.Fchmod(fd, mode|ownMark) != nil { // macOS lets only root set the mark
			_ = unix.Fchmod(fd, mode) // some file systems have no permissions
		}
		if _, err := out.Write(contents); err != nil {
			return err
		}
		if t.beneathRefs(file) != "" { // there may be thousands of loose refs, and a flush for each would take minutes
			return nil
		}
		return out.Sync()
	})
}

// replace plans to give a file new contents, by way of its lock file.
func (t *transaction) replace(file string, contents []byte) {
	t.replaceThrough(file+lockSuffix, file, contents)
}

func (t *transaction) replaceThrough(temporary, file string, contents []byte) {
	if t.err != nil {
		return
	}
	write := func() error { return t.write(temporary, file, contents) }
	if err := write(); errors.Is(err, unix.ENOTDIR) && t.beneathRefs(file) != "" {
		t.steps = append(t.steps, write) // an earlier step deletes the ref that is in the way
	} else {
		t.err = err
	}
	t.steps = append(t.steps, func() error {
		removeEmptyTree(file)
		err := inParent(file, func(dir int, name string) error {
			defer clearOwnMark(dir, name)
			return unix.Renameat(dir, path.Base(temporary), dir, name)
		})
		t.owned[temporary] = err != nil
		return err
	})
}

func clearOwnMark(dir int, name string) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG && st.Mode&ownMark != 0 {
		_ = unix.Fchmod(fd, uint32(st.Mode)&0o777) // the mark does no harm
	}
}

// remove plans to remove a file, if it exists, and to release its lock.
func (t *transaction) remove(file string) {
	_, _, err := readFile(file)
	exists := err == nil
	if !isAbsent(err) {
		t.fail(err)
	}
	t.steps = append(t.steps, func() (err error) {
		if exists {
			err = unlink(file, 0)
		}
		t.release(file + lockSuffix)
		return err
	})
}

// removeEmptyTree clears away the directories that deleted refs left where a file must go.
func removeEmptyTree(dir string) {
	entries, _ := gitdata.ReadDir(dir) // usually it is not a directory
	for _, entry := range entries {
		removeEmptyTree(dir + "/" + entry.Name())
	}
	_ = unlink(dir, unix.AT_REMOVEDIR) // if anything remains, the rename reports it
}

// beneathRefs returns the part of a path that follows refs/, or "".
func (t *transaction) beneathRefs(file string) string {
	_, rest, _ := strings.Cut(strings.TrimPrefix(file, t.root), "/refs/")
	return rest
}

// release removes a file that the transaction owns, and then the empty directories above it, short of refs/heads and
// its like.
func (t *transaction) release(file string) {
	if t.owned[file] {
		_ = unlink(file, 0) // git names a lock file that remains, and the user can remove it
	}
	delete(t.owned, file)
	dir := path.Dir(file)
	for strings.Contains(t.beneathRefs(dir), "/") && unlink(dir, unix.AT_REMOVEDIR) == nil {
		dir = path.Dir(dir)
	}
}

func (t *transaction) commit() error {
	for i := 0; i < len(t.steps) && t.err == nil; i++ {
		t.err = t.steps[i]()
	}
	return t.err
}

func (t *transaction) end() {
	for file := range t.owned {
		t.release(file)
	}
	_ = t.claim.Close() // closing a nil file does nothing
}
