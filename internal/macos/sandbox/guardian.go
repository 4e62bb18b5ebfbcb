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
	process *exec.Cmd
	input   io.WriteCloser
}

func startGuardian(env []string, tempDirs ...string) (*guardian, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := append([]string{"contain (guardian)"}, tempDirs...)
	g := &guardian{process: &exec.Cmd{Path: self, Args: args, Env: env, Dir: "/"}}
	g.process.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that a signal to our process group misses it
	if g.input, err = g.process.StdinPipe(); err != nil {
		return nil, err
	}
	if err := g.process.Start(); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *guardian) watch(command int) { _, _ = fmt.Fprint(g.input, command) }

// dismiss ends the guardian without its acting.
func (g *guardian) dismiss() {
	_ = g.process.Process.Kill()
	_ = g.process.Wait()
}

// Guard is the main function of a guardian. Once its supervisor has died, it ends the
// session and removes the directories.
func Guard(processes func() ([]Entry, error), dirs []string) {
	told, _ := io.ReadAll(io.LimitReader(os.Stdin, 32))
	if command, err := strconv.Atoi(string(told)); err == nil && command > 1 {
		_ = tree{leader: command, list: processes}.kill()
	}
	scratch.RemoveAll(dirs)
}
