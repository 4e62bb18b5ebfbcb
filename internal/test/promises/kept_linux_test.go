package promises

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// recordingHome is fixed and neutral, since a log holds paths, some of them in base64.
const recordingHome = "/tmp/user"

// keptFile is a line of kept.jsonl: a file that the release left in its home, or a file of the project.
type keptFile struct {
	Path     string      `json:"path"`
	Mode     fs.FileMode `json:"mode"`
	Modified int64       `json:"mtime"`
	Inode    json.Number `json:"ino"`
	// Text is a symlink's target, or a file's contents.
	Text string `json:"text,omitempty"`
}

// restoreKept lays out what the release stored as it would be in this home. Only what
// belongs to the place is changed: paths, the names that are derived from them, and each file's identity.
func (u user) restoreKept(t *testing.T, release string) {
	if _, err := os.Stat(release + "/kept.jsonl"); err != nil {
		return // this release stored nothing of the kind
	}
	pairs := []string{recordingHome, u.home}
	for _, dir := range []string{"/shop", "/.cache", "/.config", "/.local/share", "/.local/state"} {
		pairs = append(pairs, storedKey(recordingHome+dir), storedKey(u.home+dir))
	}
	relocate := strings.NewReplacer(pairs...).Replace

	var files []keptFile
	inodes := map[json.Number]uint64{}
	for _, line := range readLines(t, release+"/kept.jsonl") {
		var f keptFile
		require.NoError(t, json.Unmarshal([]byte(line), &f))
		f.Path, f.Text = u.home+"/"+relocate(f.Path), relocate(f.Text)
		require.NoError(t, os.MkdirAll(filepath.Dir(f.Path), 0o700))
		switch {
		case f.Mode.IsDir():
			require.NoError(t, os.MkdirAll(f.Path, 0o700))
			require.NoError(t, os.Chmod(f.Path, f.Mode))
		case f.Mode.IsRegular():
			// The project comes first in the list, so its files are known by the time that a journal names them.
			require.NoError(t, os.WriteFile(f.Path, []byte(u.reidentify(t, f, inodes)), 0o600))
			require.NoError(t, os.Chmod(f.Path, f.Mode))
		default:
			require.NoError(t, os.Symlink(f.Text, f.Path))
		}
		files, inodes[f.Inode] = append(files, f), lstat(t, f.Path).Ino
	}
	for _, f := range files {
		when := unix.NsecToTimespec(f.Modified)
		times := []unix.Timespec{when, when}
		require.NoError(t, unix.UtimesNanoAt(unix.AT_FDCWD, f.Path, times, unix.AT_SYMLINK_NOFOLLOW))
	}
}

// storedKey is how the releases name a path's directory in a store. It must not follow today's code, which is under
// test.
func storedKey(path string) string {
	sum := sha256.Sum256([]byte(path))
	return fmt.Sprintf("%s-%x", regexp.MustCompile(`[^A-Za-z0-9]`).ReplaceAllString(filepath.Base(path), "_"), sum[:12])
}

// reidentify gives the states in a journal this host's owner, device and inode numbers. It returns any other text as it
// is.
func (u user) reidentify(t *testing.T, f keptFile, inodes map[json.Number]uint64) string {
	if name := filepath.Base(f.Path); !strings.Contains(f.Path, "/journals/") || name != "log" && name != "end" {
		return f.Text
	}
	var text strings.Builder
	for line := range strings.Lines(f.Text) {
		var state map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(line), &state))
		if recorded := json.Number(state["ino"]); recorded != "" {
			inode, isKept := inodes[recorded]
			if !isKept {
				gone, _ := recorded.Int64()
				inode = uint64(gone) | 1<<62 // no file here has such a number
			}
			home := lstat(t, u.home)
			for key, value := range map[string]any{"ino": inode, "dev": home.Dev, "uid": home.Uid, "gid": home.Gid} {
				state[key] = fmt.Append(nil, value)
			}
		}
		require.NoError(t, json.NewEncoder(&text).Encode(state))
	}
	return text.String()
}

func lstat(t *testing.T, path string) *syscall.Stat_t {
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return info.Sys().(*syscall.Stat_t)
}
