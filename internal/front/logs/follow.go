package logs

import (
	"errors"
	"io"
	"os"
	"time"
)

const pollInterval = 100 * time.Millisecond

// Follow returns a reader that waits at the end of a file for more. It calls idle before any read that may wait.
// A pipe or a socket still ends when its writer has gone.
func Follow(in io.Reader, idle func() error) io.Reader { return follower{in, idle} }

type follower struct {
	in   io.Reader
	idle func() error
}

func (f follower) Read(p []byte) (int, error) {
	if err := f.idle(); err != nil {
		return 0, err
	}
	for ; ; time.Sleep(pollInterval) {
		n, err := f.in.Read(p)
		file, isFile := f.in.(*os.File)
		if !errors.Is(err, io.EOF) || !isFile {
			return n, err
		}
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return 0, io.EOF
		}
		if offset, err := file.Seek(0, io.SeekCurrent); err == nil && offset > info.Size() {
			// It was emptied, and is being written anew.
			if _, err := file.Seek(0, io.SeekStart); err != nil {
				return 0, err
			}
		}
	}
}
