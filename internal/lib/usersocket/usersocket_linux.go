package usersocket

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/spawn"
)

// The sockets are abstract. No grant reaches such a socket, and a killed supervisor leaves nothing behind.

func (g Group) prefix() string {
	family, key := "contain", g.StateDir
	if g.Name != "" {
		family, key = "contain-group", g.StateDir+"\x00"+g.Name
	}
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("@%s/%d/%x/", family, os.Geteuid(), sum[:8])
}

func (Group) prepare(string) error { return nil }

// List returns the ids that may have a listener. Anyone can take a name, so only Dial tells.
func (g Group) List() (ids []string, err error) {
	table, err := os.ReadFile("/proc/net/unix")
	for _, rest := range strings.Split(string(table), " "+g.prefix())[1:] {
		id, _, _ := strings.Cut(rest, "\n")
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

func isUsers(socket, user int) bool {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(peer.Uid) != user || peer.Pid == 0 { // zero if it is in a namespace that we cannot see
		return false
	}
	label, err := spawn.LabelOf(int(peer.Pid))
	return err == nil && !spawn.IsLabel(label)
}
