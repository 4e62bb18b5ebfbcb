package seed

import "golang.org/x/sys/unix"

const (
	noReplace = unix.RENAME_NOREPLACE
	exchange  = unix.RENAME_EXCHANGE
)

var renameAt = unix.Renameat2
