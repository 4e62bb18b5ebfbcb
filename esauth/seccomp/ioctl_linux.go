package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/linux/filter"
)

// Requests that package unix does not name.
const (
	getFileAttributes = 0x801c581f // FS_IOC_FSGETXATTR
	setFileAttributes = 0x401c5820 // FS_IOC_FSSETXATTR
	getGeneration     = 0x80087601 // FS_IOC_GETVERSION
	mapExtents        = 0xc020660b // FS_IOC_FIEMAP
	setSocketOwner    = 0x8901     // FIOSETOWN
	newUserfaultfd    = 0xaa00     // USERFAULTFD_IOC_NEW

	fileAttributesSize = 28
)

// filesystemGroups are the ioctl types of the VFS, ext4, XFS, btrfs, FAT, f2fs,
// bcachefs, OCFS2, NILFS, Ceph, SMB and ZFS. Many of their requests change a
// file through a read-only descriptor, unseen by Landlock, so only the harmless requests are let through.
var filesystemGroups = []uint32{'f', 'v', 'X', 0x94, 'r', 0xf5, 0xbc, 'o', 'n', 0x97, 0xcf, 0x83}

func (t table) ioctlRule() (rule filter.Rule) {
	on := func(action filter.Action, requests ...uint32) {
		for _, request := range requests {
			rule = append(rule, filter.When(action, filter.Is(1, request)))
		}
	}
	on(filter.Allow, unix.FS_IOC_GETFLAGS, getFileAttributes, getGeneration, mapExtents)
	on(filter.Allow, unix.FICLONE, unix.FICLONERANGE) // cloning needs a descriptor that can write
	for _, group := range filesystemGroups {
		rule = append(rule, filter.When(filter.Notify, filter.Masked(1, 0xff00, group<<8)))
	}
	// The first four type into a terminal, take over the console, or load a driver.
	on(filter.Notify, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCCONS, unix.TIOCSETD, newUserfaultfd, unix.TIOCGPTPEER)
	if !t.Floor.Signals {
		on(filter.Notify, setSocketOwner, unix.SIOCSPGRP)
	}
	if t.Traps.TerminalModes {
		on(filter.Notify, unix.TCSETS, unix.TCSETSW, unix.TCSETSF)
		rule = append(rule, filter.When(filter.Notify, filter.Is(1, unix.TCGETS), filter.Is(0, 0)))
	}
	return rule
}

func ioctl(c *call) error {
	switch uint32(c.Args[1]) {
	case unix.FS_IOC_SETFLAGS:
		return c.setInodeFlags(4)
	case setFileAttributes:
		return c.setInodeFlags(fileAttributesSize)
	case unix.TIOCGPTPEER:
		return c.openPeer()
	case unix.TCGETS:
		return c.noteTerminalNeed(job.AskedForTerminal)
	case unix.TCSETS, unix.TCSETSW, unix.TCSETSF:
		return c.noteTerminalNeed(job.TriedTerminal)
	}
	return c.Refuse()
}
