package blocking

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCallRepeatsOnlyWhatASignalInterrupted(t *testing.T) {
	results := []error{syscall.EINTR, syscall.EINTR, syscall.EAGAIN, nil}
	_, err := Call(func() (_ int, err error) {
		err, results = results[0], results[1:]
		return 0, err
	})
	assert.ErrorIs(t, err, syscall.EAGAIN)
	assert.Len(t, results, 1)
}
