package links

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/resolve"
)

// tree is a directory to search, and counts how often a name is checked and a search begun.
type tree struct {
	t                *testing.T
	inside, outside  string
	finder           Finder
	checks, searches int
}

func newTree(t *testing.T) *tree {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	tr := &tree{t: t, inside: root + "/in", outside: root + "/out"}
	tr.finder.Roots = func() []string {
		tr.searches++
		return []string{tr.inside}
	}
	return tr
}

func (tr *tree) Includes(name string) bool {
	tr.checks++
	return resolve.Within(name, tr.inside)
}

// file makes a file with these names.
func (tr *tree) file(names ...string) {
	for i, name := range names {
		require.NoError(tr.t, os.MkdirAll(filepath.Dir(name), 0o755))
		if i == 0 {
			require.NoError(tr.t, os.WriteFile(name, nil, 0o644))
		} else {
			require.NoError(tr.t, os.Link(names[0], name))
		}
	}
}

func (tr *tree) allWithin(name string) bool {
	st, err := resolve.Lstat(name)
	require.NoError(tr.t, err)
	return tr.finder.AllWithin(tr, name, &st)
}

func TestAnswersAgreeWithTheTreeAsItChanges(t *testing.T) {
	for seed := range uint64(20) {
		tr, random := newTree(t), rand.New(rand.NewPCG(seed, 0))
		tops := []string{"a", "b", "c"}
		type name struct {
			top  int // or -1, outside
			rest string
		}
		pathOf := func(n name) string {
			if n.top < 0 {
				return tr.outside + n.rest
			}
			return tr.inside + "/" + tops[n.top] + n.rest
		}
		var files [][]name
		for step := range 150 {
			fresh := name{random.IntN(len(tops)), fmt.Sprintf("/%d/%d/f%d", random.IntN(3), random.IntN(3), step)}
			switch action := random.IntN(10); {
			case action < 2 || files == nil:
				tr.file(pathOf(fresh))
				files = append(files, []name{fresh})
			case action < 5:
				i := random.IntN(len(files))
				if action == 2 && i%3 == 0 {
					fresh.top = -1
				}
				require.NoError(t, os.MkdirAll(filepath.Dir(pathOf(fresh)), 0o755))
				require.NoError(t, os.Link(pathOf(files[i][0]), pathOf(fresh)))
				files[i] = append(files[i], fresh)
			case action == 5:
				old := tr.inside + "/" + tops[fresh.top]
				tops[fresh.top] = fmt.Sprint("moved", step)
				_ = os.Rename(old, tr.inside+"/"+tops[fresh.top]) // it may not have been made yet
			default:
				names := files[random.IntN(len(files))]
				want := !slices.ContainsFunc(names, func(n name) bool { return n.top < 0 })
				require.Equal(t, want, tr.allWithin(pathOf(names[0])), "seed %d, step %d", seed, step)
			}
		}
	}
}

func TestManyFilesShareOneSearch(t *testing.T) {
	tr := newTree(t)
	const count = 600
	name := func(top string, i int) string { return fmt.Sprintf("%s/%d/%d", top, i%20, i) }
	for i := range count {
		tr.file(name(tr.inside+"/a", i), name(tr.inside+"/b", i))
		tr.file(name(tr.inside+"/store", i), name(tr.outside, i))
	}
	for i := range count {
		require.True(t, tr.allWithin(name(tr.inside+"/a", i)))
		require.False(t, tr.allWithin(name(tr.inside+"/store", i)))
	}
	assert.LessOrEqual(t, tr.searches, 2)
	assert.Less(t, tr.checks, 5*count)
}

func TestSearchStopsAtTheLastName(t *testing.T) {
	tr := newTree(t)
	tr.file(tr.inside+"/project/src/a", tr.inside+"/project/out/a")
	tr.file(tr.inside+"/elsewhere/a", tr.inside+"/elsewhere/b")
	assert.True(t, tr.allWithin(tr.inside+"/project/src/a"))
	assert.Len(t, tr.finder.search.index.files, 1)
}

func TestEachOfManyNamesIsNotCheckedAgainstAllTheOthers(t *testing.T) {
	tr := newTree(t)
	var names []string
	for i := range 1000 {
		names = append(names, fmt.Sprint(tr.inside, "/", i))
	}
	tr.file(names...)
	for _, name := range names {
		require.True(t, tr.allWithin(name))
	}
	assert.Less(t, tr.checks, len(names)*len(names)/10)

	require.NoError(t, os.Link(names[0], filepath.Dir(tr.inside)+"/outside"))
	assert.Eventually(t, func() bool { return !tr.allWithin(names[0]) }, 60*answerLife, answerLife/20)
}

func TestHintIsNoProof(t *testing.T) {
	tr := newTree(t)
	tr.file(tr.inside+"/a", tr.outside+"/a")
	tr.file(tr.inside + "/b")
	st, err := resolve.Lstat(tr.inside + "/a")
	require.NoError(t, err)
	tr.finder.Hint(st.ID, tr.inside+"/a", tr.inside+"/a", tr.inside+"/b", tr.inside+"/absent")
	assert.False(t, tr.allWithin(tr.inside+"/a"))
}

func TestHintsAreBounded(t *testing.T) {
	var f Finder
	long := strings.Repeat("x", 4096)
	for i := range uint64(3 * maxHintBytes / len(long)) {
		f.Hint(resolve.ID{Ino: i % 7}, long)
	}
	held := 0
	for _, names := range f.hints {
		held += len(names) * len(long)
	}
	assert.LessOrEqual(t, held, maxHintBytes)
}
