package trap

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// AsCaller runs an action with no capability that the caller lacks. Both have
// the same user and groups, which the caller has no means to change.
func (c *Call) AsCaller(action func() Reply) Reply {
	if own := c.capabilities; own[0].Effective|own[1].Effective != 0 && !c.isLowered {
		if err := c.lower(); err != nil {
			return Failure(err)
		}
		defer c.raise()
	}
	// If the caller has died, its thread id may have been reused, so what we read may be another process's.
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
	held, err := procfs.Capabilities(0)
	if err != nil {
		return err
	}
	c.Umask() // those rules may close /proc
	return domain.Run(func() error {
		if err := setCapabilities(&held); err != nil {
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
		if status := procfs.Status(c.Thread()); status != "" {
			c.umask = uint32(status.Bits("Umask", 8))
		}
	}
	return c.umask
}
