package e2e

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
)

// withOwnRules runs a test where a program can have Landlock rules. Elsewhere it checks that the program is told so.
func withOwnRules(t *testing.T, test func(f *fixture)) {
	f := newFixture(t)
	f.outside().probe("exec-without-getfd", containPath, "--", probePath, "restrict").answers("ENOSYS")
	if procfs.CanCopyDescriptors() {
		test(f)
	}
}

func TestOwnRulesBindPerformedCalls(t *testing.T) {
	withOwnRules(t, func(f *fixture) {
		top := "/dev/shm/" + filepath.Base(f.root)
		defer os.RemoveAll(top)
		open, closed := top+"/open", top+"/closed"
		prepare := steps([]any{"mkdir", top}, []any{"mkdir", open}, []any{"mkdir", closed},
			[]any{"create", open + "/file", "text"}, []any{"create", closed + "/file", "text"}, []any{"restrict", open, binDir})
		for _, change := range [][]any{
			{"read", "~/file"}, {"write", "~/file", "x"}, {"create", "~/new", "x"}, {"list", "~/"}, {"mkdir", "~/new"}, {"mkfifo", "~/new"},
			{"symlink", "x", "~/new"}, {"link", "~/file", "~/new"}, {"rename", "~/file", "~/new"}, {"unlink", "~/file"},
			{"open", "~/", unix.O_TMPFILE | unix.O_RDWR}, {"exec", probePath, "read", "~/file"}, {"restrict", open, "then", "read", "~/file"},
		} {
			for dir, want := range map[string]string{open: "ok", closed: "EACCES"} {
				args := steps(prepare, change)
				for i, arg := range args {
					args[i] = strings.Replace(fmt.Sprint(arg), "~/", dir+"/", 1)
				}
				for _, r := range []runner{f.outside(), f.contain(execFull, ro(binDir))} {
					got := r.probe(args...)
					assert.Equal(t, want, strings.Fields(got.answer())[0], "%v", got)
					assert.NoError(t, os.RemoveAll(top))
				}
			}
		}
	})
}

func TestOwnRulesSpareOtherThreadsAndProcesses(t *testing.T) {
	withOwnRules(t, func(f *fixture) {
		f.contain().probe("restrict-another-thread", "then", "create", "/dev/shm/file", "text").answers("ok")
		// Enough of them for the old ones to be forgotten, while one waits with its rules.
		f.contain(execFull, ro(binDir)).patient().sh(`
			: >/dev/shm/file
			(i=0; while [ $i -lt 80 ]; do "$1" restrict >/dev/null; i=$((i+1)); done) |
				"$1" mkdir /dev/shm/own then restrict /dev/shm/own then wait then create /dev/shm/own/file text then read /dev/shm/file
			"$1" read /dev/shm/file`, probePath).prints("ok\nok\nready\nok\nok\nEACCES\nok \n")
	})
}

func TestOwnRulesBindConnections(t *testing.T) {
	withOwnRules(t, func(f *fixture) {
		server := netFixture{fixture: f}.greeter("tcp", "127.0.0.1:0", "hello")
		granted := f.contain(mayConnect(server.address))
		granted.probe("restrict", "then", "greeting", server.address).answers("ok hello")
		if landlock.Probe() >= landlock.TCP {
			granted.probe("restrict-ports", "then", "greeting", server.address).answers("EACCES")
		}
	})
}
