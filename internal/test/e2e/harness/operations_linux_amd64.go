package harness

import (
	"golang.org/x/sys/unix"
)

// legacyAttempts use the older spellings of the calls, which amd64 keeps and arm64 never had.
var legacyAttempts = []Attempt{
	try("legacy-open", "read", "syscall", unix.SYS_OPEN, "str:$T/file", unix.O_RDONLY),
	try("legacy-stat", "metadataRead", "syscall", unix.SYS_STAT, "str:$T/file", "buf"),
	try("legacy-lstat", "metadataRead", "syscall", unix.SYS_LSTAT, "str:$T/file", "buf"),
	try("legacy-access", "metadataRead", "syscall", unix.SYS_ACCESS, "str:$T/file", unix.F_OK),
	try("legacy-readlink", "metadataRead", "syscall", unix.SYS_READLINK, "str:$T/link", "buf", 64),
	try("legacy-creat", "create", "syscall", unix.SYS_CREAT, "str:$T/new", 0o644),
	try("legacy-mkdir", "create", "syscall", unix.SYS_MKDIR, "str:$T/new", 0o755),
	try("legacy-mknod", "create", "syscall", unix.SYS_MKNOD, "str:$T/new", unix.S_IFREG|0o644, 0),
	try("legacy-symlink", "create", "syscall", unix.SYS_SYMLINK, "str:file", "str:$T/new"),
	try("legacy-unlink", "delete", "syscall", unix.SYS_UNLINK, "str:$T/file"),
	try("legacy-rmdir", "delete", "syscall", unix.SYS_RMDIR, "str:$T/empty"),
	try("legacy-rename", "rename", "syscall", unix.SYS_RENAME, "str:$T/file", "str:new"),
	try("legacy-link", "link", "syscall", unix.SYS_LINK, "str:$T/file", "str:new"),
	try("legacy-chmod", "metadataWrite", "syscall", unix.SYS_CHMOD, "str:$T/file", 0o600),
	try("legacy-chown", "metadataWrite", "syscall", unix.SYS_CHOWN, "str:$T/file", -1, -1),
	try("legacy-lchown", "metadataWrite", "syscall", unix.SYS_LCHOWN, "str:$T/link", -1, -1),
	try("legacy-utime", "metadataWrite", "syscall", unix.SYS_UTIME, "str:$T/file", "words:1,1"),
	try("legacy-utimes", "metadataWrite", "syscall", unix.SYS_UTIMES, "str:$T/file", "words:1,0,1,0"),
	try("legacy-futimesat", "metadataWrite", "syscall", unix.SYS_FUTIMESAT, unix.AT_FDCWD,
		"str:$T/file", "words:1,0,1,0"),
}
