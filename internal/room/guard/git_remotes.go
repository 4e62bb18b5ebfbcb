package guard

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/pattern"
)

// A session may add remotes, but may not redirect the user's next push or pull:
//
//   - A remote that was there keeps its name and its URLs.
//   - A remote that a session added can become a branch's upstream only if the session can reach the remote,
//     as git push -u has just done.
//   - The session must also be able to reach the remote of a partial clone, from which git fetches unasked.

const outOfReach = "that this session cannot reach"

// objectionToRemotes says why an edit may not change the remotes as it does, or returns "".
func (s *Set) objectionToRemotes(c configEdit) string {
	isSessions := func(url string) bool {
		return c.isNewRepository || !c.was.Has(url) || s.addedRemotes.Contains(remoteKey(c.gitDir, url))
	}
	hasUsersRemote := false
	for _, name := range slices.Sorted(maps.Keys(c.was.URLs)) {
		if !slices.ContainsFunc(c.was.URLs[name], func(url string) bool { return !isSessions(url) }) {
			continue
		}
		hasUsersRemote = true
		if !slices.Equal(c.was.URLs[name], c.now.URLs[name]) {
			return fmt.Sprintf("it changes remote.%s.url, which could redirect your next push", pattern.Shortened(name))
		}
	}
	for _, url := range c.now.Promisors() {
		if !slices.Contains(c.was.Promisors(), url) && !s.reaches(c, url) {
			return "it makes a partial clone, in which even git status would fetch from a remote " + outOfReach
		}
	}
	if c.isNewRepository {
		return ""
	}

	recorded, err := readAddedRemotes(c.gitDir)
	if err != nil {
		return fmt.Sprintf("%s beside it cannot be read: %v", addedRemotesFile, err)
	}
	wasDefault, isDefault := c.was.Defaults(), c.now.Defaults()
	for _, url := range isDefault {
		isUsers := !isSessions(url) && !slices.Contains(recorded, hashOf(url))
		if hasUsersRemote && !isUsers && !slices.Contains(wasDefault, url) && !s.reaches(c, url) {
			return "it would lead git push and git pull to a remote that a session added, and " + outOfReach
		}
	}
	for _, urls := range c.now.URLs {
		for _, url := range urls {
			if !isSessions(url) {
				continue
			}
			c.notes.add(func() { s.addedRemotes.Add(remoteKey(c.gitDir, url), struct{}{}) })
			if !slices.Contains(isDefault, url) && !slices.Contains(recorded, hashOf(url)) {
				c.notes.addFallible(func() error { return recordAddedRemote(c.gitDir, url) })
			}
		}
	}
	return ""
}

// reaches reports whether the session could push to a URL itself, and could not have planted a hook there.
func (s *Set) reaches(c configEdit, url string) bool {
	address, isPlain := gitdata.ParseAddress(url)
	switch {
	case !isPlain || strings.HasPrefix(address.Path, "~"):
		return false
	case address.Port != 0:
		return s.place.Connects(address.Host, address.Port)
	case address.Host != "":
		// The user's settings often swap one protocol for another.
		connects := func(port uint16) bool { return s.place.Connects(address.Host, port) }
		return slices.ContainsFunc([]uint16{22, 80, 443, 9418}, connects)
	}
	target := resolve.Describe(gitdir.From(strings.TrimSuffix(c.gitDir, "/.git"), address.Path))
	if target == nil || slices.ContainsFunc(target.Symlinks, s.place.Writable) {
		return false
	} else if s.place.IsPrivate(target.Path) {
		return true // outside, the path leads to nothing that the session made
	}
	remote := file{path: gitdata.CommonDir(cmp.Or(gitdir.DirOf(target.Path), target.Path))}
	return s.place.Writable(remote.path) && s.guardsGitAt(remote) && s.isGitDir(remote, remote.path) &&
		remote.sees(remote.path+"/config") && s.keepsInPlace(remote.path, c.notes)
}

// maxAddedRemotes bounds the URLs that the session has added to the user's repositories, and so may change and remove
// again. The oldest URL is then guarded as if the user had added it.
const maxAddedRemotes = 4096

func remoteKey(gitDir, url string) [sha256.Size]byte {
	return sha256.Sum256([]byte(gitDir + "\x00" + url))
}

// addedRemotesFile, in a git directory, tells later sessions which URLs the user did not choose. Otherwise one session
// could add a remote, and the next make it an upstream. Each line is the format's version and the SHA-256 of a URL,
// since a URL may contain a password.
const addedRemotesFile = "contain-remotes"

func hashOf(url string) string { return fmt.Sprintf("v1:%x", sha256.Sum256([]byte(url))) }

func readAddedRemotes(gitDir string) ([]string, error) {
	text, err := gitdir.ReadFile(gitDir + "/" + addedRemotesFile)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	return strings.Fields(text), err
}

func recordAddedRemote(gitDir, url string) error {
	dir, err := resolve.OpenRoot(gitDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	record, err := dir.OpenFile(addedRemotesFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	// The newline comes first, so that a line which a full disk cut short cannot spoil the next.
	_, err = record.WriteString("\n" + hashOf(url))
	return errors.Join(err, record.Close())
}
