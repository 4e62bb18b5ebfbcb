package trap

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
)

// errUnreadable is a caller that the supervisor may not inspect, as after it
// starts a program that can be executed but not read.
var errUnreadable = errors.New("the supervisor cannot read the caller's memory")

func (c *Call) Thread() int { return int(c.TID) }

// Int returns an argument as the kernel reads a C int.
func (c *Call) Int(arg int) int { return int(int32(c.Args[arg])) }

func (c *Call) Memory() filter.Memory { return filter.Memory(c.TID) }

// Unreadable marks an error from inspecting the caller, so that the refusal is recorded.
func Unreadable(err error) error {
	if errors.Is(err, unix.EPERM) {
		return errUnreadable
	}
	return err
}

// Text copies the string that an argument points to.
func (c *Call) Text(arg, limit int) (string, error) {
	text, err := c.Memory().String(c.Args[arg], limit)
	return text, Unreadable(err)
}

// Read copies the bytes that an argument points to.
func (c *Call) Read(arg int, into []byte) error {
	return Unreadable(c.Memory().Read(c.Args[arg], into))
}

// Write copies a result to where an argument points.
func (c *Call) Write(arg int, from []byte) error {
	return c.Memory().Write(c.Args[arg], from)
}

// View returns the filesystem as the caller sees it.
func (c *Call) View() resolve.View {
	return resolve.View{TID: c.Thread(), Surroundings: c.Surroundings(c.Session)}
}

// The kernel finds a number for a new descriptor before it opens anything. The supervisor learns that there
// is none only when it hands the descriptor over, so it looks first if the call would leave a trace.

// crowd is how close to its limit a caller is when its other threads could use up the rest during one call.
const crowd = 64

// NeedRoom returns EMFILE unless the caller can be given some descriptors. isCrowded says that the caller is near its
// limit.
func (c *Call) NeedRoom(count int) (isCrowded bool, err error) {
	var limit unix.Rlimit
	if err := unix.Prlimit(c.Thread(), unix.RLIMIT_NOFILE, nil, &limit); err != nil {
		return true, nil // handing over will tell
	}
	// Numbers are given out from the lowest, so the search for a free one starts near the top.
	top, free := int(min(limit.Cur, 1<<31-1)), 0
	start := max(0, top-crowd)
	for tried := range top {
		fd := start + tried
		if fd >= top {
			fd = top - 1 - tried
		}
		if procfs.HasDescriptor(c.Thread(), fd) {
			isCrowded = true
		} else if free++; free == count {
			return isCrowded, nil
		}
	}
	return true, unix.EMFILE
}

// AsCaller runs an action with no capability that the caller lacks. The supervisor and the caller have the same user
// and groups, which the caller has no means to change.
func (c *Call) AsCaller(action func() Reply) Reply {
	if own := c.capabilities; own[0].Effective|own[1].Effective != 0 && !c.isLowered {
		if err := c.lower(); err != nil {
			return Failure(err)
		}
		defer c.raise()
	}
	// If the caller has died, its thread id may have been reused, so what was read may be another process's.
	if !c.StillWaits() {
		return Failure(unix.ESRCH)
	}
	return action()
}

// lower keeps the goroutine on its thread, since capabilities belong to a thread.
func (c *Call) lower() error {
	callers, err := procfs.Capabilities(c.Thread())
	if err != nil {
		return err
	}
	lowered := c.capabilities
	lowered[0].Effective &= callers[0].Effective
	lowered[1].Effective &= callers[1].Effective
	runtime.LockOSThread()
	if err := setCapabilities(&lowered); err != nil {
		runtime.UnlockOSThread()
		return err
	}
	c.isLowered = true
	return nil
}

func (c *Call) raise() {
	if c.isLowered {
		_ = setCapabilities(&c.capabilities) // failing leaves less, not more
		runtime.UnlockOSThread()
		c.isLowered = false
	}
}

// offThread frees an action's thread while it sleeps. After an error the action must not go on.
func (c *Call) offThread(sleep func()) error {
	wasLowered := c.isLowered
	c.raise()
	sleep()
	if wasLowered {
		return c.lower()
	}
	return nil
}

// UnderOwnRules makes a system call of an action under the Landlock rules that the caller has put on itself.
func (c *Call) UnderOwnRules(syscall func() error) error {
	domain, err := c.OwnRules.Of(c.Thread())
	if err != nil {
		return err
	} else if domain == nil {
		return syscall()
	}
	current, err := procfs.Capabilities(0)
	if err != nil {
		return err
	}
	c.Umask() // those rules may close /proc
	return domain.Run(func() error {
		if err := setCapabilities(&current); err != nil {
			return err
		}
		return syscall()
	})
}

func setCapabilities(to *[2]unix.CapUserData) error {
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &to[0])
}

// Umask returns the caller's file creation mask. The supervisor's own is zero.
func (c *Call) Umask() uint32 {
	if !c.knowsUmask {
		c.umask, c.knowsUmask = 0o077, true // if it cannot be read, as when descriptors have run out, be strict
		if umask, err := procfs.Umask(c.Thread()); err == nil {
			c.umask = umask
		}
	}
	return c.umask
}
