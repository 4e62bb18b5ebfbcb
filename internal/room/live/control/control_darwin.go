package control

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A session that is granted the directory could reach these sockets. The session could read a log there,
// but nothing can be widened on macOS.

func prefix(stateDir string) string { return stateDir + "/live/" }

func prepare(stateDir string) error { return os.MkdirAll(prefix(stateDir), 0o700) }

// listIDs returns the ids of the sessions that may be live. A killed session leaves its socket, so only dial tells.
func listIDs(stateDir string) (ids []string, err error) {
	entries, err := os.ReadDir(prefix(stateDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids, err
}

func isUsers(socket, user int) bool {
	peer, err := unix.GetsockoptXucred(socket, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	return err == nil && int(peer.Uid) == user
}
