package sandbox

import (
	"errors"
	"fmt"
	"os"
	osexec "os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/macos/seatbelt"
)

// statusBadProfile is how sandbox-exec exits if a profile does not compile.
const statusBadProfile = 65

// launch is one run of sandbox-exec, which becomes the command.
type launch struct {
	system  System
	job     *job.Job
	search  exec.Search
	input   seatbelt.Input
	profile *seatbelt.Profile
}

func newLaunch(system System, j *job.Job) (*launch, error) {
	l := &launch{system: system, job: j, search: j.Request.Search(resolve.Find)}
	l.input = seatbelt.Input{
		Policy: j.Session.Policy, Programs: seatbelt.Programs(j.Program, j.Session.Programs.Pins(), l.search),
		RelayPort: j.ProxyPort, Preferences: j.Request.Mac.Preferences, Tag: "contain-" + j.Session.ID,
	}
	return l, l.compile()
}

func (l *launch) compile() (err error) {
	if l.job.Session.Learning {
		l.profile = seatbelt.Permissive()
		return nil
	}
	l.profile, err = seatbelt.Compile(l.input)
	return err
}

// attach adds the command's streams to the profile, and returns its terminal's path, if it has one.
func (l *launch) attach(relay *terminal.Relay) (ownTerminal string, err error) {
	if relay.Controlling >= 0 {
		if l.input.Terminal, err = l.system.PathOf(relay.Controlling); err != nil {
			return "", fmt.Errorf("cannot name the command's terminal: %w", err)
		}
	}
	for _, fd := range relay.Streams {
		if path, err := l.system.PathOf(fd); err == nil && seatbelt.CheckPath(path) == nil {
			l.input.Streams = append(l.input.Streams, path)
		}
	}
	return l.input.Terminal, l.compile()
}

// whyCannotRun foresees an exec that would fail. Afterwards, the status of
// sandbox-exec could not be told from the command's own.
func (l *launch) whyCannotRun() syscall.Errno {
	pin, _ := l.search.Pin(l.job.Program)
	file, err := resolve.Find(pin.Found)
	if err != nil {
		return unix.ENOENT
	}
	defer file.Close()
	image := exec.Predict(file, l.job.Request.Argv, resolve.Find)
	defer image.Close()
	for _, o := range []*resolve.Object{file, image.Program} {
		switch s := l.job.Session; {
		case !o.Exists() || !s.Learning && !s.Policy.Reach(o.Path).Allows(policy.ReadAccess):
			return unix.ENOENT
		case !o.Stat().Is(unix.S_IFREG) || unix.Access(o.Path, unix.X_OK) != nil:
			return unix.EACCES
		}
	}
	return 0
}

func (l *launch) start(relay *terminal.Relay) (pid int, err error) {
	req := l.job.Request
	if errno := l.whyCannotRun(); errno != 0 {
		return 0, job.CannotRun(req.Argv[0], errno)
	}
	// A terminal session of its own keeps the user's /dev/tty from the command.
	attr := &syscall.ProcAttr{Env: l.job.Env, Sys: &syscall.SysProcAttr{Setsid: true}}
	if req.Chdir {
		attr.Dir = string(req.Dir)
	}
	files := relay.Streams[:]
	for _, fd := range req.Descriptors {
		const closed = -1
		files = append(append(files, slices.Repeat([]int{closed}, fd-len(files))...), fd)
	}
	if relay.Controlling >= 0 {
		// Package syscall takes a controlling terminal only from among the child's descriptors.
		if !slices.Contains(files, relay.Controlling) {
			files = append(files, relay.Controlling)
		}
		attr.Sys.Setctty, attr.Sys.Ctty = true, slices.Index(files, relay.Controlling)
	}
	for _, fd := range files {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	// The command is named by its path, since sandbox-exec would look a bare name up again in the command's PATH.
	command := append([]string{l.job.Program}, req.Argv[1:]...)
	argv := append([]string{l.system.Launcher}, l.profile.Args(command...)...)
	pid, err = syscall.ForkExec(l.system.Launcher, argv, attr)
	switch {
	case errors.Is(err, unix.E2BIG):
		return 0, fmt.Errorf("the command line, environment and grant are too long for sandbox-exec: %w", err)
	case err != nil:
		return 0, fmt.Errorf("cannot start %s: %w", l.system.Launcher, err)
	}
	return pid, nil
}

// profileIsRejected tells a rejected profile from the command's own exit status, by trying
// again with a command that cannot run.
func (l *launch) profileIsRejected() bool {
	err := osexec.Command(l.system.Launcher, l.profile.Args(os.DevNull)...).Run()
	exit, exited := errors.AsType[*osexec.ExitError](err)
	return exited && exit.ExitCode() == statusBadProfile
}

// withholdDescriptors keeps what this process inherited from its children.
// Neither layer checks a descriptor that is already open.
func withholdDescriptors() error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return fmt.Errorf("cannot list the open descriptors: %w", err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	return err
}
