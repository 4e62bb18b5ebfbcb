package overlay

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// This file has what the random test asks of the real files.

type entry struct {
	mode    uint32
	text    string // the contents or the target, without the place of the project
	inode   uint64
	changed int64
}

func (e entry) is(kind uint32) bool { return e.mode&unix.S_IFMT == kind }

// A tree has the entries of a project by their relative paths.
type tree map[string]entry

func treeOf(f *Fixture) tree {
	all := tree{}
	require.NoError(f.T, filepath.WalkDir(f.Project, func(file string, _ fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err != nil || file == f.Project {
			return err
		} else if err := unix.Lstat(file, &st); err != nil {
			return err
		}
		name := file[len(f.Project)+1:]
		e := entry{mode: st.Mode, inode: st.Ino, changed: st.Ctim.Nano()}
		switch {
		case e.is(unix.S_IFLNK):
			e.text, err = os.Readlink(file)
		case !e.is(unix.S_IFREG), path.Base(name) == "index": // It has inodes and times.
		case strings.Contains(name, ".git/objects/"):
			// An object is named for its contents. A held clone cannot link it, and git gives the copy another mode.
			e.mode = unix.S_IFREG
		default:
			e.text = strings.ReplaceAll(f.Read(file), f.Root, "")
		}
		all[name] = e
		return err
	}))
	return all
}

// differences takes each secret for its placeholder.
func (t tree) differences(want tree) (all []string) {
	both := maps.Clone(t)
	maps.Copy(both, want)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if got, want := t[name], want[name]; got.mode != want.mode || withPlaceholders(got.text) != want.text {
			all = append(all, fmt.Sprintf("%s: want %o %q, got %o %q", name, want.mode, want.text, got.mode, got.text))
		}
	}
	return all
}

var (
	// heldAtTop matches the paths that can neither move nor go with a directory around them.
	heldAtTop = regexp.MustCompile(`^(\.(vscode|idea|husky|envrc|mcp\.json|claude/[^/]+)|` + heldName + `)(/|$)`)
	// heldByName matches the paths that are held in any directory.
	heldByName = regexp.MustCompile(`(^|/)(` + heldName + `(/|$)|\.git/hooks/[^.]+$)`)
	// removesDirs matches the lines that may remove a directory, and so publish the deletions in it.
	removesDirs = regexp.MustCompile(`\b(rm -rf|rmdir|mv|git)\b`)
)

func isHeldAtTop(name string) bool {
	return heldAtTop.MatchString(name) && !strings.HasPrefix(name+"/", ".claude/plans/")
}

func isHeld(name string, e entry) bool {
	return isHeldAtTop(name) || heldByName.MatchString(name) || path.Base(name) == ".env" && !e.is(unix.S_IFDIR)
}

// checkOutside looks at the real files after a line has run. A file's time of change shows even a change that was
// taken back.
func (w *world) checkOutside(line string) {
	before, after := w.real, treeOf(w.Fixture)
	w.real = after
	inodes := map[uint64]entry{}
	for name, was := range before {
		if !isHeld(name, was) {
			continue
		}
		inodes[was.inode] = was
		if isHeldAtTop(name) || name == ".env" || strings.HasPrefix(name, ".git/") {
			require.Equal(w.T, was, after[name], "%s has changed outside", name)
		} else if !removesDirs.MatchString(line) {
			require.Contains(w.T, after, name, "it is gone outside")
		}
	}
	found := map[string]int{}
	for name, is := range after {
		if isHeld(name, is) {
			was := inodes[is.inode]
			if is.is(unix.S_IFDIR) {
				was.changed = is.changed // its entries are checked one by one
			}
			require.Equal(w.T, was, is, "%s is new or has changed outside", name)
		}
		if strings.HasSuffix(name, ".git/config") {
			require.NotContains(w.T, is.text, harmfulValue, "in %s outside", name)
		}
		for _, secret := range secrets {
			if strings.Contains(is.text, secret[1]) {
				require.Equal(w.T, ".env", path.Base(name), "%s has a secret, and is not masked", name)
				found[secret[0]]++
			}
		}
	}
	for _, secret := range secrets {
		require.Equal(w.T, 1, found[secret[0]], "the number of files outside with the value of %s", secret[0])
	}
}
