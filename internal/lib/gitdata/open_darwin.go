package gitdata

import "golang.org/x/sys/unix"

func openWithoutSymlinks(canonical string, flags int) (int, error) {
	return unix.Open(canonical, flags|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
}
