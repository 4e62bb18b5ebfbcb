package sidequery

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/linux/nest"
)

func dial() (*wire.Conn, error) {
	connection, isNested, err := nest.Dial()
	switch {
	case errors.Is(err, unix.EPERM):
		return nil, unsupervised{
			option.Errorf("this session runs with %s, so nobody sees what it is refused", option.KernelOnly),
		}
	case err != nil:
		return nil, err
	case !isNested:
		return nil, ErrNoSession
	}
	return wire.New(connection)
}

// unsupervised is ErrNoAnswer in other words, for a session in which no room can be reached.
type unsupervised struct{ error }

func (u unsupervised) Unwrap() []error { return []error{u.error, ErrNoAnswer} }
