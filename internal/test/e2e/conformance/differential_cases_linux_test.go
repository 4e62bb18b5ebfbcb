package conformance

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// These are the corners that TestDifferential reaches only with many seeds.
func TestCornersOfTheKernelAreKept(t *testing.T) {
	const here, unknownFlag = unix.AT_FDCWD, 1 << 30
	for _, place := range []string{"project", "shm"} {
		t.Run(place, func(t *testing.T) {
			f := NewFixture(t)
			count := 0
			// check runs steps in a new directory, which holds dir and file. In a step, "~/" stands for its path.
			check := func(want string, each ...[]any) {
				t.Helper()
				count++
				top := f.Path(strconv.Itoa(count))
				if place == "shm" {
					top = "/dev/shm/top"
				}
				args := Steps([]any{"mkdir", "~/"},
					append([][]any{{"mkdir", "~/dir"}, {"create", "~/file", "text"}}, each...)...)
				for i, arg := range args {
					if text, ok := arg.(string); ok {
						args[i] = strings.Replace(text, "~/", top+"/", 1)
					}
				}
				r := f.Contain().Probe(args...).Answers(want)
				assert.Empty(t, r.Stderr, "nothing was denied")
			}
			check("EISDIR", []any{"open", "~/dir", unix.O_CREAT})
			check("EEXIST", []any{"open", "~/dir/../", unix.O_CREAT | unix.O_EXCL})
			check("ENOTDIR", []any{"open", "~/file/new/", unix.O_CREAT})
			check("EINVAL", []any{"open", "~/dir", unix.O_CREAT | unix.O_TMPFILE | unix.O_RDWR})
			check("EISDIR", []any{"symlink", "absent/file", "~/link"}, []any{"open", "~/link/", unix.O_CREAT})
			check("EEXIST", []any{"mkdir", "~/dir/."})
			check("ENOTDIR", []any{"open", "~/file", unix.O_RDONLY},
				Call(unix.SYS_OPENAT, "@4", "str:.", unix.O_ACCMODE))
			check("EISDIR", Call(unix.SYS_UNLINKAT, here, "str:~/dir/.", 0))
			check("ENOTEMPTY", Call(unix.SYS_UNLINKAT, here, "str:~/dir/..", unix.AT_REMOVEDIR))
			check("EBUSY", Call(unix.SYS_RENAMEAT2, here, "str:~/dir/.", here, "str:~/new", 0))
			check("EINVAL", Call(unix.SYS_LINKAT, here, "str:~/file", here, "str:~/new", unknownFlag))
			check("EINVAL", Call(unix.SYS_NEWFSTATAT, here, "str:~/file", "buf", unknownFlag))
			check("ok 0",
				Call(unix.SYS_UTIMENSAT, here, "str:~/absent", fmt.Sprintf("words:0,%d,0,%[1]d", unix.UTIME_OMIT), 0))
			check("ok 0", Call(unix.SYS_LISTXATTR, "str:~/file", 0, 0))
			check("ENOENT", []any{"open", "/proc/self/fd/999", unix.O_WRONLY})
			check("ENOENT", []any{"mkdir", "/proc/self/fd/999/new"})
			// A deleted directory is not the one that took its name.
			for _, name := range []string{"str:new", "str:./new"} {
				check("ENOENT", []any{"open", "~/dir", unix.O_DIRECTORY},
					Call(unix.SYS_UNLINKAT, here, "str:~/dir", unix.AT_REMOVEDIR),
					[]any{"mkdir", "~/dir"}, Call(unix.SYS_MKDIRAT, "@4", name, 0o755))
			}
			if place == "project" {
				check("EBADF", []any{"open", "~/file", unix.O_PATH}, Call(unix.SYS_FCHMOD, "@4", 0o600))
			}
		})
	}
}

func TestSupervisorHoldsNoFileThatIsBeingRemoved(t *testing.T) {
	NewFixture(t).Contain().Unaudited().Slow().Probe("count-late-removals", "file", RaceRounds(2000)).Answers("ok 0")
}
