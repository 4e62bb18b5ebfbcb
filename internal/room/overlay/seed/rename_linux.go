package seed

import "golang.org/x/sys/unix"

const (
	noReplace = unix.RENAME_NOREPLACE
	exchange  = unix.RENAME_EXCHANGE
)

func renameAt(fromDir int, from string, toDir int, to string, how uint) error {
	return unix.Renameat2(fromDir, from, toDir, to, how)
}
