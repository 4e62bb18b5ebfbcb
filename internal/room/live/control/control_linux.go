package control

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

func prefix(stateDir string) string {
	sum := sha256.Sum256([]byte(stateDir))
	return fmt.Sprintf("@contain/%d/%x/", os.Geteuid(), sum[:8])
}

func prepare(string) error { return nil }

// listIDs returns the ids of the sessions that may be live. Anyone can take a name, so only dial tells.
func listIDs(stateDir string) (ids []string, err error) {
	table, err := os.ReadFile("/proc/net/unix")
	for _, rest := range strings.Split(string(table), " "+prefix(stateDir))[1:] {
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
