package changes

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/room/journal/undo"
	"github.com/contain/contain/internal/test/journaltest"
)

func listed(t *testing.T, s *journaltest.Session) *Listing {
	l, err := List(journaltest.Outline(t, s.Dir), undo.Stretch{})
	require.NoError(t, err)
	return l
}

// filesOf leaves out the directories, which a patch does not carry.
func filesOf(t *testing.T, root string) []string {
	isDir := func(entry string) bool { return strings.HasSuffix(entry, "/") }
	return slices.DeleteFunc(strings.Fields(journaltest.Tree(t, root)), isDir)
}

func TestGitAppliesThePatchOfRenamedDirectories(t *testing.T) {
	const tree = "a=A d/x=X d/y=Y d/in/z=Z e/w=W"
	for _, script := range []string{
		"mv d n",
		"mv d n; write n/x edited; rm n/y; write n/in/new \x00binary",
		"mv d n; mv n/in n/out; mv a n/out/a",
		"mv d/in e/in; mv e n; mv n/in/z z",
		"mv d n; mkdir d; write d/x other",
		"mv d n; mv e d; mv n e",
		"mv d n; mv a n/x",
		"mkdir n; mv d n/caf\xc3\xa9\"",
	} {
		t.Run(script, func(t *testing.T) {
			s := journaltest.Start(t, tree)
			s.Run(script)
			patch := ""
			for _, c := range listed(t, s).Changes {
				text, err := c.Patch()
				require.NoError(t, err)
				patch += text
			}
			apply := exec.Command("git", "apply")
			apply.Dir, apply.Stdin = journaltest.Project(t, tree), strings.NewReader(patch)
			apply.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=" + os.DevNull}
			out, err := apply.CombinedOutput()
			require.NoError(t, err, "%s\n%s", out, patch)
			assert.Equal(t, filesOf(t, s.Root), filesOf(t, apply.Dir), patch)
		})
	}
}

func TestPatchRefusesADamagedCopy(t *testing.T) {
	s := journaltest.Start(t, "a=old")
	s.Run("write a new")
	for sum := range s.Store.Sizes() {
		require.NoError(t, os.WriteFile(s.Store.Path(sum), []byte("odd"), 0o600))
	}
	_, err := listed(t, s).Changes[0].Patch()
	assert.ErrorContains(t, err, "damaged")
}

func TestSessionCannotFoldADirectoryOfTheUsers(t *testing.T) {
	s := journaltest.Start(t, ".gitignore=build build/old=0 src/a=0")
	s.Run("write build/new 1; mkdir out; write out/new 1; write src/a 1; write .gitignore */")
	plain, folded := listed(t, s).Fold(true)
	var paths []string
	for _, c := range plain {
		paths = append(paths, strings.TrimPrefix(c.Path, s.Root))
	}
	assert.Equal(t, []string{"/.gitignore", "/src/a"}, paths)
	assert.Len(t, folded, 2)
}

func TestSessionCannotPassADirectoryOfTheUsersForGits(t *testing.T) {
	s := journaltest.Start(t, "src/a=0")
	s.Run("write src/a 1; mkdir src/objects; mkdir src/refs; write src/HEAD ref:refs/heads/main")
	plain, folded := listed(t, s).Fold(true)
	assert.Empty(t, folded)
	assert.Len(t, plain, 4)
}
