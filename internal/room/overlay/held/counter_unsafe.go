package held

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// counter is shared by all the processes that use a store, so that each lookup can tell without a system call whether
// another process has changed the store.
type counter = *atomic.Uint64

// mapCounter maps the start of a file for as long as the process lives.
func mapCounter(file *os.File) (counter, error) {
	const size = 8
	if info, err := file.Stat(); err != nil || info.Size() < size {
		// A hole would not do, since a full disk could not fill it later. Appending overwrites nobody's count.
		if _, err := file.Write(make([]byte, size)); err != nil {
			return nil, err
		}
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return (counter)(unsafe.Pointer(&memory[0])), nil
}
