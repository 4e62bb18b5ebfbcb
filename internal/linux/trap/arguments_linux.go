package trap

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
)

// errUnreadable is a caller that the supervisor may not inspect, as after it
// starts a program that can be executed but not read.
var errUnreadable = errors.New("the supervisor cannot read the caller's memory")

// Thread returns the id of the calling thread.
func (c *Call) Thread() int { return int(c.TID) }

// Int returns an argument as the kernel reads a C int.
func (c *Call) Int(arg int) int { return int(int32(c.Args[arg])) }

// Memory returns the caller's address space.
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
