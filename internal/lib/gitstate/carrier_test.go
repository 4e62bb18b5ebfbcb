package gitstate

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
	"golang.org/x/sys/unix"
)

func TestToolsValuesHaveTheirDocumentedForm(t *testing.T) {
	eachFormat(t, formats, func(r *repo) {
		r.sh(`echo >a; git stash -qm 'for later'; git update-index --assume-unchanged b
			git update-index --skip-worktree b`)
		ids := strings.Fields(r.sh(`git rev-parse main @:b stash`))
		values, err := r.open().Values([]Key{
			{Ref, "HEAD"}, {Ref, "refs/heads/main"}, {Entry, "b"}, {Stash, ids[2]}, {Ref, "refs/heads"}, {Entry, "d"},
		})
		require.NoError(r, err)
		assert.Equal(r, []string{
			"ref: refs/heads/main", ids[0], "100644 " + ids[1] + " 0 assume-unchanged skip-worktree",
			fmt.Sprintf("Ann <ann@example.com> %d -0330\tOn main: for later", r.clock-1), "", "",
		}, values)
	})
}

func TestToolsHousekeepingIsNoChange(t *testing.T) {
	eachFormat(t, formats, func(r *repo) {
		r.sh(`git tag -am v1 v1; echo >a; git stash -q; git branch x`)
		index := Carrier{r.gitDir(), indexFile}
		read := func() *Snapshot { return mustRead(r, index, r.gitDir()+"/index") }
		before := read()
		for _, script := range []string{
			`touch -t 202001010000 a; git status`, `git gc -q`, `git reset -q`, `git update-index --index-version 4`,
			`git update-index --split-index`, `touch -t 202101010000 b; git status`,
		} {
			assert.Empty(r, r.changes(script), script)
			assert.Empty(r, Diff(before, read()), script)
			assert.Equal(r, before.Digest(), read().Digest(), script)
		}
		r.sh(`git update-index --chmod=+x b`)
		assert.Len(r, Diff(before, read()), 1)
		assert.NotEqual(r, before.Digest(), read().Digest())
	})
}

func TestToolsNoStepOfPackingIsAChange(t *testing.T) {
	t.Parallel()
	r := newRepo(t, plain)
	r.sh(`for i in $(seq 40); do git tag -am t t$i; done; git pack-refs --all; c a; git tag -f t7; git tag u
		cp -R .git ../packed; git -C ../packed pack-refs --all`)
	packed, next := r.gitDir()+"/packed-refs", r.root+"/packed/packed-refs"
	c := Carrier{r.gitDir(), packedFile}
	assert.Empty(t, Diff(mustRead(t, c, packed), mustRead(t, c, next)))
	assert.Len(t, Diff(mustRead(t, c, packed), mustRead(t, c, "")), 39)
	require.NoError(t, os.Rename(next, packed))
	refs := strings.Split(r.sh(`git show-ref`), "\n")
	for _, form := range []string{`:`, `grep '^[0-9a-f]' .git/packed-refs | sort -r >p; mv p .git/packed-refs`} {
		r.sh(form)
		for _, line := range refs {
			id, name, _ := strings.Cut(line, " ")
			packed := mustRead(t, Carrier{r.gitDir(), name}, "")
			assert.Equal(t, []Change{{Key: Key{Ref, name}, New: id}}, Diff(nil, packed))
			assert.Empty(t, Diff(nil, mustRead(t, Carrier{r.gitDir(), name + "x"}, "")))
		}
	}
	_, err := Carrier{r.gitDir(), head}.Read("")
	assert.Error(t, err)
}

func TestToolsLacks(t *testing.T) {
	eachFormat(t, formats[:2], func(r *repo) {
		packed := r.sh(`git gc -q; git rev-parse @`)
		loose, missing := r.sh(`c a; git rev-parse @`), strings.Repeat("1", len(packed))
		ref := func(value string) Change { return Change{Key: Key{Ref, "refs/heads/x"}, New: value} }
		entry := func(value string) Change { return Change{Key: Key{Entry, "x"}, New: fmt.Sprintf(value, missing)} }
		for c, want := range map[Change]bool{
			ref(packed): false, ref(loose): false, ref(missing): true, ref(""): false, ref("ref: refs/heads/y"): false,
			entry("100644 %s 0"): true, entry("160000 %s 0"): false, entry("100644 %s 0 intent-to-add"): false,
			entry("100644 " + loose + " 1,100644 %s 3"):        true,
			{Key: Key{Stash, missing}, New: "A <a> 1 +0000\t"}: true,
		} {
			assert.Equal(r, want, r.open().Lacks(c), c)
		}
		for _, elsewhere := range []string{
			`echo ../../other >.git/objects/info/alternates`,
			`rm .git/objects/info/alternates; git config remote.o.promisor true`,
		} {
			r.sh(elsewhere)
			assert.False(r, r.open().Lacks(ref(missing)), elsewhere)
		}
	})
}

// Each path is moved out of the repository in turn, and a symlink to it or a FIFO takes its place.
func TestToolsSymlinksAndFIFOsAreRefused(t *testing.T) {
	eachFormat(t, formats[1:3], func(r *repo) {
		r.sh(`git branch x; git gc -q`)
		undo := reversed(r.changes(`c a; git branch y; echo >a; git stash -q`))
		paths := `config HEAD index packed-refs refs refs/heads refs/heads/main logs logs/HEAD logs/refs/heads/y
			logs/refs/stash`
		if r.refs == "reftable" {
			paths = "index reftable reftable/tables.list reftable/" + r.sh(`head -1 .git/reftable/tables.list`)
		}
		const listing = `find "$HOME" -type f -exec cksum {} + | sort`
		for name := range strings.FieldsSeq(paths) {
			inside, outside := r.gitDir()+"/"+name, r.root+"/outside"
			opened := r.open()
			require.NoError(r, os.Rename(inside, outside))
			before := r.sh(listing)
			for _, replace := range []func() error{
				func() error { return os.Symlink(outside, inside) },
				func() error { return unix.Mkfifo(inside, 0o600) },
			} {
				require.NoError(r, replace())
				_, err := Open(r.gitDir())
				if err == nil {
					err = opened.Apply(undo, "undo")
				}
				assert.Error(r, err, name)
				require.NoError(r, os.Remove(inside))
				require.Equal(r, before, r.sh(listing), name)
			}
			require.NoError(r, os.Rename(outside, inside))
		}
		assert.NoError(r, r.open().Apply(undo, "undo"))
	})
}

func TestToolsApplyDoesNotReachAnotherRepository(t *testing.T) {
	t.Parallel()
	r := newRepo(t, plain)
	undo := reversed(r.changes(`c a; ln .git/logs/HEAD ../linked; cp ../linked ../copy`))
	require.NoError(t, r.open().Apply(undo, "undo"))
	r.sh(`cmp ../linked ../copy; git init -q --bare ../other; echo ../../other >.git/commondir`)
	_, err := Open(r.gitDir())
	assert.ErrorContains(t, err, "not among the work trees")
}

func TestToolsDamageIsSurvived(t *testing.T) {
	eachFormat(t, []format{plain, formats[3]}, func(r *repo) {
		changes := r.changes(`git tag -am v v; c a; echo >a; git stash -q
			seq -f 'create refs/heads/n%g @' 200 | git update-ref --stdin; git gc -q; c b
			git update-index --index-version 4 --split-index; git rm -q d/x; echo >b; git add b`)
		changes = slices.DeleteFunc(changes, func(c Change) bool { return strings.HasPrefix(c.Name, "refs/heads/n") })
		var files []string
		for pattern := range strings.FieldsSeq(`HEAD index shared* packed-refs refs/heads/main logs/refs/stash
			reftable/* objects/pack/*.idx objects/pack/*.pack`) {
			matches, _ := filepath.Glob(r.gitDir() + "/" + pattern)
			files = append(files, matches...)
		}
		random, opened, refusals := rand.New(rand.NewPCG(1, 2)), r.open(), 0
		for _, file := range files {
			whole, err := os.ReadFile(file)
			require.NoError(r, err)
			require.NoError(r, os.Chmod(file, 0o600))
			for range 80 {
				mutated := slices.Clone(whole)
				for range 1 + random.IntN(3) {
					mutated[random.IntN(len(mutated))] = []byte{0, 0xff, byte(random.Uint32())}[random.IntN(3)]
				}
				if random.IntN(5) == 0 {
					mutated = mutated[:random.IntN(len(mutated))]
				}
				require.NoError(r, os.WriteFile(file, mutated, 0o600))
				for _, name := range []string{head, indexFile, packedFile, "refs/heads/main", stashLog, tableList} {
					if s, err := (Carrier{r.gitDir(), name}).Read(r.gitDir() + "/" + name); err == nil {
						require.Len(r, s.Digest(), 32)
						Diff(nil, s)
					} else if strings.HasSuffix(file, name) {
						refusals++
					}
				}
				require.NotEmpty(r, opened.Describe(changes))
				opened.LastMove("refs/heads/n99")
			}
			require.NoError(r, os.WriteFile(file, whole, 0o600))
		}
		assert.Greater(r, refusals, 80)
	})
}

func TestToolsDamagedIndexIsNotRewritten(t *testing.T) {
	t.Parallel()
	r := newRepo(t, plain)
	undo := reversed(r.changes(`git rm -q b`))
	r.sh(`printf 'damage' | dd of=.git/index bs=1 seek=52 conv=notrunc`)
	assert.ErrorContains(t, r.open().Apply(undo, "undo"), "damaged")
}

// BenchmarkChange measures what the supervisor does for one change to a carrier in a repository of 100,000 facts.
func BenchmarkChange(b *testing.B) {
	const count = 100_000
	id := strings.Repeat("1a", 20)
	var entries, refs records
	var encodedRefs [][]byte
	packed := []byte(packedHeader + " peeled sorted \n")
	for i := range count {
		data := stage{mode: 0o100644, id: id[:20]}.data()
		entries = append(entries, record{fmt.Sprintf("source/package%04d/file%06d.go", i/100, i), data})
		refs = append(refs, record{fmt.Sprintf("refs/tags/v%06d", i), id})
		packed = fmt.Appendf(packed, "%s %s\n", id, refs[i].name)
		encodedRefs = append(encodedRefs, appendID(append(encodeKey(refs[i].name, directRecord), 0), id))
	}
	table, err := stack{Repository: &Repository{idSize: 20}}.encodeTable(1, 1, encodedRefs, nil)
	require.NoError(b, err)
	for name, files := range map[string]map[string]string{
		indexFile:           {indexFile: string(index{version: 2, entries: entries}.encode()) + id[:20]},
		packedFile:          {packedFile: string(packed)},
		"refs/tags/v050000": {packedFile: string(packed)},
		tableList: {
			tableList: "1.ref\n", "reftable/1.ref": string(table), "config": "[extensions]\nrefStorage = reftable",
		},
	} {
		dir := tempDir(b)
		for _, sub := range []string{"objects", "refs", "reftable"} {
			require.NoError(b, os.Mkdir(dir+"/"+sub, 0o700))
		}
		files[head] = id
		for file, text := range files {
			require.NoError(b, os.WriteFile(dir+"/"+file, []byte(text), 0o600))
		}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for c := (Carrier{dir, name}); b.Loop(); {
				require.Empty(b, Diff(mustRead(b, c, dir+"/"+name), mustRead(b, c, dir+"/"+name)))
			}
		})
	}
}
