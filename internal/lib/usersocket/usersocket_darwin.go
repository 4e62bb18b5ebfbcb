package usersocket

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// A session that is granted the directory could reach these sockets. The session could read a log there,
// but nothing can be widened on macOS.

// maxPath is the size of sun_path, less its final NUL.
const maxPath = 103

func (g Group) prefix() string {
	if g.Name == "" {
		return g.StateDir + "/live/"
	}
	sum := sha256.Sum256([]byte(g.Name))
	return fmt.Sprintf("%s/peer/%x.", g.StateDir, sum[:5])
}

func (g Group) prepare(id string) error {
	name := g.prefix() + id
	if len(name) > maxPath {
		return fmt.Errorf("the path of the socket %s is longer than %d bytes", name, maxPath)
	}
	return os.MkdirAll(path.Dir(name), 0o700)
}

// List returns the ids that may have a listener. A killed process leaves its socket, so only Dial tells.
func (g Group) List() (ids []string, err error) {
	dir, start := path.Split(g.prefix())
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if id, isMember := strings.CutPrefix(entry.Name(), start); isMember {
			ids = append(ids, id)
		}
	}
	return ids, err
}

func isUsers(socket, user int) bool {
	peer, err := unix.GetsockoptXucred(socket, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	return err == nil && int(peer.Uid) == user
}
