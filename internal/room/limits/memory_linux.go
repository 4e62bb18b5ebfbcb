package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
)

const (
	// When a process must be killed, each but the command counts as larger than it is by the limit over handicap.
	handicap = 2
	// sweepInterval is how often each process's descriptors are searched for files that have no name.
	sweepInterval = 100 * time.Millisecond
)

// files lists by inode the files that take memory: all in the session's /dev/shm, and all that only a descriptor keeps.
type files map[resolve.ID]*file

type file struct {
	bytes int64
	// name is relative to the session's /dev/shm, or "".
	name    string
	holders []int
}

func (f files) add(st *syscall.Stat_t) *file {
	id := resolve.ID{Dev: st.Dev, Ino: st.Ino}
	if f[id] == nil {
		f[id] = &file{bytes: st.Blocks * 512}
	}
	return f[id]
}

func (w *watch) findFiles(members []*process) {
	w.files, w.nextSweep = files{}, time.Now().Add(sweepInterval)
	if root, err := os.OpenRoot(w.sharedMemory); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, _ error) error {
			if info, err := root.Lstat(name); err == nil && info.Mode().IsRegular() {
				w.files.add(info.Sys().(*syscall.Stat_t)).name = name
			} else if err == nil && info.IsDir() && info.Mode().Perm()&0o500 != 0o500 {
				_ = root.Chmod(name, 0o700) // or it would hide what is in it
			}
			return nil
		})
	}
	for _, p := range members {
		dir := "/proc/" + strconv.Itoa(p.thread) + "/fd/"
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			// Only the link is read at first, since a stat could hang on a dead mount.
			target, _ := os.Readlink(dir + entry.Name())
			isInMemory := strings.HasPrefix(target, "/memfd:") || strings.HasPrefix(target, w.sharedMemory+"/")
			var st syscall.Stat_t
			if isInMemory && syscall.Stat(dir+entry.Name(), &st) == nil {
				f := w.files.add(&st)
				f.holders = append(f.holders, p.pid)
			}
		}
	}
}

func (w *watch) filesTotal() (sum int64) {
	for _, f := range w.files {
		sum += f.bytes
	}
	return sum
}

// enforceMemory measures exactly only when a quick sum, which is never too low, passes the limit or the peak so far.
func (w *watch) enforceMemory(members []*process) {
	if w.Memory == 0 {
		return
	}
	members = slices.DeleteFunc(slices.Clone(members), func(p *process) bool { return p.isDying || p.isZombie })
	// A directory that is being filled is looked at every time.
	if len(w.files) > 0 || time.Now().After(w.nextSweep) {
		w.findFiles(members)
	}
	total := w.filesTotal()
	for _, p := range members {
		total += p.resident
	}
	if total <= min(w.Memory, w.peak+w.peak/8) {
		return
	}
	shares := map[*process]int64{}
	total = w.filesTotal()
	for _, p := range members {
		if !borrowsMemory(p, members) {
			shares[p] = w.shareOf(p)
			total += shares[p]
		}
	}
	w.peak = max(w.peak, total)
	if total > w.Memory {
		w.freeMemory(members, shares)
	}
}

// borrowsMemory reports whether a process is running in its parent's memory, as between vfork and exec.
func borrowsMemory(p *process, members []*process) bool {
	i := slices.IndexFunc(members, func(other *process) bool { return other.pid == p.parent })
	if i < 0 || members[i].virtual != p.virtual {
		return false
	}
	const compareMemory = 1
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(p.pid), uintptr(p.parent), compareMemory)
	return errno == 0 && order == 0 || errno != 0 && p.isNew // Docker refuses that call
}

// shareOf returns a process's proportional set size, without the files that are counted separately.
func (w *watch) shareOf(p *process) int64 {
	text, err := procfs.Read(p.thread, "smaps_rollup")
	if err != nil && !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.ENOENT) {
		return p.resident
	}
	share := kilobytes(procfs.Fields(text), "Pss_Anon", "Pss_Shmem", "SwapPss")
	if len(w.files) == 0 || kilobytes(procfs.Fields(text), "Pss_Shmem") == 0 {
		return share
	}
	text, _ = procfs.Read(p.thread, "smaps")
	isCounted := false
	for line := range strings.Lines(text) {
		var span, modes, offset string
		var major, minor uint32
		var inode uint64
		if n, _ := fmt.Sscanf(line, "%s %s %s %x:%x %d", &span, &modes, &offset, &major, &minor, &inode); n == 6 {
			id := resolve.ID{Dev: unix.Mkdev(major, minor), Ino: inode}
			isCounted = strings.HasSuffix(modes, "s") && w.files[id] != nil
		} else if isCounted {
			share -= kilobytes(procfs.Fields(line), "Pss")
		}
	}
	return share
}

// freeMemory kills one process. If an open file takes more memory, it removes the file and kills all that have it open.
func (w *watch) freeMemory(members []*process, shares map[*process]int64) {
	var victim *process
	var worst int64
	for p, score := range shares {
		if slices.ContainsFunc(members, func(other *process) bool { return other.pid == p.parent }) {
			score += w.Memory / handicap
		}
		if score >= worst {
			victim, worst = p, score
		}
	}
	var largest *file
	for _, f := range w.files {
		if f.bytes > shares[victim] && (largest == nil || f.bytes > largest.bytes) {
			largest = f
		}
	}
	if largest == nil || largest.holders == nil {
		if victim != nil {
			w.kill(victim, MemoryLimit)
		}
		return
	}
	for _, p := range members {
		if slices.Contains(largest.holders, p.pid) {
			w.kill(p, MemoryLimit)
		}
	}
	if root, err := os.OpenRoot(w.sharedMemory); err == nil {
		_, _ = root.Remove(largest.name), root.Close()
	}
}
