package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/atomicfile"
	"github.com/contain/contain/internal/room/journal/disk"
)

// Used returns at least the space that the store and the ended journals take, without looking at them.
func (s Store) Used() (bytes int64) {
	text, err := os.ReadFile(filepath.Join(string(s), usedFile))
	if err != nil {
		return math.MaxInt64
	}
	for _, line := range strings.Fields(string(text)) {
		number, err := strconv.ParseInt(line, 10, 64)
		if err != nil {
			return math.MaxInt64
		}
		bytes += number
	}
	return bytes
}

// AddUsed notes what a writer has added. If that fails, it removes the count, which makes Used the largest number.
func (s Store) AddUsed(bytes int64) {
	name := filepath.Join(string(s), usedFile)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if _, err := fmt.Fprintln(file, bytes); err != nil {
		_ = os.Remove(name)
	}
}

// ForgetUsed is for a writer that was killed before it could say what it added.
func (s Store) ForgetUsed() { _ = os.Remove(filepath.Join(string(s), usedFile)) }

// SetUsed starts the count anew. The caller is in Exclusively.
func (s Store) SetUsed(bytes int64) error {
	return atomicfile.ReplacePath(filepath.Join(string(s), usedFile), 0o600, atomicfile.Bytes(fmt.Appendln(nil, bytes)))
}

// ErrBusy says that a writer has kept the store's lock for too long.
var ErrBusy = errors.New("the saved contents are in use")

// Exclusively calls tidy while no writer is between finding an object and naming the object in its log.
func (s Store) Exclusively(tidy func() error) error {
	lock, err := s.OpenLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	const tries, pause = 200, time.Millisecond
	for range tries {
		if !errors.Is(unix.Flock(int(lock), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			return tidy()
		}
		time.Sleep(pause)
	}
	return ErrBusy
}

// Sizes returns the space that each file in the store takes, drafts included.
func (s Store) Sizes() map[disk.Sum]int64 {
	sizes := map[disk.Sum]int64{}
	names, _ := disk.List(filepath.Join(string(s), objectsDir)) // there need be none
	for _, name := range names {
		var st unix.Stat_t
		if unix.Lstat(s.Path(disk.Sum(name)), &st) == nil {
			sizes[disk.Sum(name)] = st.Blocks * 512
		}
	}
	return sizes
}

// Remove deletes an object, or a draft that its writer has left. The caller is in Exclusively.
func (s Store) Remove(sum disk.Sum) error {
	if strings.HasPrefix(string(sum), draftPrefix) {
		draft, _, err := disk.Open(s.Path(sum))
		if err != nil {
			return nil //nolint:nilerr // the draft has been finished
		}
		defer draft.Close()
		if errors.Is(unix.Flock(int(draft), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			return nil
		}
	}
	if err := os.Remove(s.Path(sum)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Holds reports whether there is a file for a sum.
func (s Store) Holds(sum disk.Sum) bool {
	_, err := os.Lstat(s.Path(sum))
	return err == nil && sum.IsValid()
}

// ForgetKnown removes what Remember has noted before a time, and each later note for whose sum keep is false.
func (s Store) ForgetKnown(before time.Time, keep func(disk.Sum) bool) {
	dir := filepath.Join(string(s), knownDir)
	entries, _ := os.ReadDir(dir) // there need be none
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		note, _ := os.Readlink(name)
		sum := disk.Sum(note[strings.LastIndexByte(note, '.')+1:])
		if info, err := entry.Info(); err != nil || info.ModTime().Before(before) || !keep(sum) {
			_ = os.Remove(name)
		}
	}
}

// The reserve is a file beside the projects' directories. Removing it makes room for a log on a full disk.
const (
	reserveFile = "reserve"
	reserveSize = 1 << 20
)

func (s Store) reserve() string { return filepath.Join(filepath.Dir(string(s)), reserveFile) }

func (s Store) hasFree(bytes uint64) bool {
	var st unix.Statfs_t
	return unix.Statfs(string(s), &st) != nil || st.Bavail*uint64(st.Bsize) >= bytes
}

// KeepReserve makes the reserve, if it is missing and the disk has room.
func (s Store) KeepReserve() {
	if _, err := os.Lstat(s.reserve()); err != nil && s.hasFree(4*reserveSize) {
		filler := make([]byte, reserveSize)
		_, _ = rand.Read(filler) // a filesystem may compress zeros away
		_ = os.WriteFile(s.reserve(), filler, 0o600)
	}
}

// IsDiskFull reports whether the disk has no more room than the reserve can give.
func (s Store) IsDiskFull() bool { return !s.hasFree(2 * reserveSize) }

// MakeRoom gives up the reserve if the disk is all but full.
func (s Store) MakeRoom() {
	if !s.hasFree(reserveSize / 4) {
		_ = os.Remove(s.reserve())
	}
}
