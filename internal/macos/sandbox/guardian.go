package sandbox

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/contain/contain/internal/core/scratch"
)

// guardian is a process that cleans up if the supervisor is killed outright,
// which it learns from the end of its standard input.
type guardian struct {
	process  *exec.Cmd
	lifeline io.WriteCloser
}

func startGuardian(env []string, tempDirs ...string) (*guardian, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// Out of the way of a signal to our process group.
	g := &guardian{process: &exec.Cmd{
		Path: self, Args: append([]string{"contain (guardian)"}, tempDirs...), Env: env, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}}
	if g.lifeline, err = g.process.StdinPipe(); err != nil {
		return nil, err
	}
	if err := g.process.Start(); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *guardian) watch(command int) { _, _ = fmt.Fprint(g.lifeline, command) }

// dismiss ends the guardian without its acting.
func (g *guardian) dismiss() {
	_ = g.process.Process.Kill()
	_ = g.process.Wait()
}

// Guard is the life of a guardian. Once its supervisor has died, it ends the
// session and removes the directories.
func Guard(processes func() ([]Entry, error), dirs []string) {
	told, _ := io.ReadAll(io.LimitReader(os.Stdin, 32))
	if command, err := strconv.Atoi(string(told)); err == nil && command > 1 {
		_ = tree{leader: command, list: processes}.kill()
	}
	scratch.RemoveAll(dirs)
}
