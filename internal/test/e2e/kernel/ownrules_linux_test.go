package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	. "github.com/contain/contain/internal/test/e2e/harness"
	"github.com/contain/contain/internal/test/landlocktest"
)

// withOwnRules runs a test if a contained program can add Landlock rules of its own on this host. Otherwise it checks
// that the program is told that it cannot.
func withOwnRules(t *testing.T, test func(f *Fixture)) {
	f := NewFixture(t)
	f.Outside().Probe("exec-without-getfd", ContainPath, "--", ProbePath, "restrict").Answers("ENOSYS")
	if procfs.CanCopyDescriptors() {
		test(f)
	}
}

func TestOwnRulesBindPerformedCalls(t *testing.T) {
	withOwnRules(t, func(f *Fixture) {
		top := "/dev/shm/" + filepath.Base(f.Root)
		defer os.RemoveAll(top)
		open, closed := top+"/open", top+"/closed"
		prepare := Steps([]any{"mkdir", top}, []any{"mkdir", open}, []any{"mkdir", closed},
			[]any{"create", open + "/file", "text"}, []any{"create", closed + "/file", "text"},
			[]any{"restrict", open, BinDir})
		for _, change := range [][]any{
			{"read", "~/file"}, {"write", "~/file", "x"}, {"create", "~/new", "x"}, {"list", "~/"},
			{"mkdir", "~/new"}, {"mkfifo", "~/new"},
			{"symlink", "x", "~/new"}, {"link", "~/file", "~/new"}, {"rename", "~/file", "~/new"}, {"unlink", "~/file"},
			{"open", "~/", unix.O_TMPFILE | unix.O_RDWR}, {"exec", ProbePath, "read", "~/file"},
			{"restrict", open, "then", "read", "~/file"},
		} {
			for dir, want := range map[string]string{open: "ok", closed: "EACCES"} {
				args := Steps(prepare, change)
				for i, arg := range args {
					args[i] = strings.Replace(fmt.Sprint(arg), "~/", dir+"/", 1)
				}
				for _, r := range []Runner{f.Outside(), f.Contain(ExecFull, RO(BinDir))} {
					got := r.Probe(args...)
					assert.Equal(t, want, strings.Fields(got.Answer())[0], "%v", got)
					assert.NoError(t, os.RemoveAll(top))
				}
			}
		}
	})
}

func TestOwnRulesSpareOtherThreadsAndProcesses(t *testing.T) {
	withOwnRules(t, func(f *Fixture) {
		f.Contain().Probe("restrict-another-thread", "then", "create", "/dev/shm/file", "text").Answers("ok")
		// Enough of them for the old ones to be forgotten, while one waits with its rules.
		f.Contain(ExecFull, RO(BinDir)).Slow().Sh(`
			: >/dev/shm/file
			(i=0; while [ $i -lt 80 ]; do "$1" restrict >/dev/null; i=$((i+1)); done) |
				"$1" mkdir /dev/shm/own then restrict /dev/shm/own then wait then create /dev/shm/own/file text `+
			`then read /dev/shm/file
			"$1" read /dev/shm/file`, ProbePath).Prints("ok\nok\nready\nok\nok\nEACCES\nok \n")
	})
}

func TestOwnRulesBindConnections(t *testing.T) {
	withOwnRules(t, func(f *Fixture) {
		server := NetFixture{Fixture: f}.Greeter("tcp", "127.0.0.1:0", "hello")
		granted := f.Contain(MayConnect(server.Address))
		granted.Probe("restrict", "then", "greeting", server.Address).Answers("ok hello")
		if landlocktest.ABI() >= landlock.TCP {
			granted.Probe("restrict-ports", "then", "greeting", server.Address).Answers("EACCES")
		}
	})
}
