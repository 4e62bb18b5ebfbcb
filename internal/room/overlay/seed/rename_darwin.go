package seed

import "golang.org/x/sys/unix"

const (
	noReplace = unix.RENAME_EXCL
	exchange  = unix.RENAME_SWAP
)

func renameAt(fromDir int, from string, toDir int, to string, how uint) error {
	return unix.RenameatxNp(fromDir, from, toDir, to, uint32(how))
}
