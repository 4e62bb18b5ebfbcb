package journal

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func inodeOf(f *Fixture, path string) uint64 {
	f.T.Helper()
	var st unix.Stat_t
	require.NoError(f.T, unix.Lstat(f.Path(path), &st))
	return st.Ino
}

func TestUndoTakesBackARenameByRenaming(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "notes", "dir/a", "dir/inner/b")
	file, dir := inodeOf(f, "notes"), inodeOf(f, "dir")
	r := journalled(f).Sh("mv notes notes.md; mv dir other").Succeeds()
	assert.Contains(t, r.Stderr, "files: 2 renamed;")
	assert.Equal(t, "renamed   notes -> notes.md\nrenamed   dir/ -> other/\n", changes(f))
	assert.Contains(t, undo(f, "--dry-run").Succeeds().Stdout, "would rename  notes.md -> notes\n")
	assert.ElementsMatch(t, []string{"renamed  notes.md -> notes\n", "renamed  other/ -> dir/\n"},
		slices.Collect(strings.Lines(undo(f).Succeeds().Stdout)))
	assert.Equal(t, []uint64{file, dir}, []uint64{inodeOf(f, "notes"), inodeOf(f, "dir")})
	assert.Empty(t, objects(f), "a rename needs no copy")
}

func TestUndoTakesBackTangledRenames(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"a swap":                     "mv a t; mv b a; mv t b",
		"a swap of directories":      "mv d t; mv e d; mv t e",
		"a rotation":                 "mv b c; mv a b; echo new >a",
		"over another file":          "mv a b",
		"an edit on each side":       "echo 1 >>d/x; mv d f; echo 2 >>f/x; rm f/inner/y; echo >f/new",
		"into a new directory":       "mkdir new; mv d a new",
		"into its own name":          "mv d t; mkdir d; mv t d/d",
		"a parent beneath its child": "mv d/inner t; mv d t/inner; mv t d",
		"out of a deleted directory": "mv d/inner kept; rm -r d",
		"and then a deletion":        "mv d f; rm -r f",
		"a file for a directory":     "mv d t; mv a d; mv t a",
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			for _, path := range []string{"a", "b", "d/x", "d/inner/y", "e/x"} {
				f.Write(path, path)
			}
			f.Outside().Undoes(func() { inSession(f, script) })
		})
	}
}

func TestUndoKeepsTheUsersEditOfARenamedFile(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]string{
		"in place": "echo user >>notes.md", "by rename": "sed -i '$a user' notes.md",
	} {
		for _, when := range []string{"during", "after"} {
			t.Run(name+" "+when, func(t *testing.T) {
				f := NewFixture(t)
				writeFiles(f, "notes")
				s := open(journalled(f))
				s.run("mv notes notes.md")
				if when == "after" {
					s.Wait()
				}
				asUser(f, edit)
				s.Wait()
				refuses(f, "notes.md", "outside")
				undo(f, "--force").Succeeds()
				holds(f, "notes=old,user")
				undo(f, "--redo").Succeeds()
				holds(f, "notes.md=old,user")
			})
		}
	}
}

func TestUndoRenamesADirectoryBackWithWhatIsInItNow(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "src/edited", "src/deleted", "src/other")
	inSession(f, "mv src lib")
	asUser(f, "echo user | tee -a lib/edited lib/added; rm lib/deleted")
	undo(f).Succeeds()
	holds(f, "src/edited=old,user", "src/added=user", "src/other=old")
}

func TestUndoRenamesNothingOverTheUsersFile(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "file", "dir/a")
	inSession(f, "mv file moved; mv dir other")
	asUser(f, "mkdir dir; echo user | tee file dir/mine")
	refuses(f, "file", "outside")
	refuses(f, "dir", "")
	edited := f.Tree()
	undo(f, "--force")
	assert.Equal(t, "old\n", f.Read("file"))
	undo(f, "--redo").Succeeds()
	f.Tree().MustEqual(f, edited, "after redo")
}

func TestUndoOfALaterSessionClearsTheWayForAnEarlierOne(t *testing.T) {
	t.Parallel()
	for first, second := range map[string]string{
		"chmod +x file": "sed -i s/old/new/ file", "mv file moved": "sed -i s/old/new/ moved", "echo >>file": "rm file",
	} {
		t.Run(first, func(t *testing.T) {
			f := NewFixture(t)
			writeFiles(f, "file")
			before := f.Tree()
			earlier := inSession(f, first)
			inSession(f, second)
			undo(f).Succeeds()
			undo(f, "--session", earlier).Succeeds()
			f.Tree().MustEqual(f, before, "after both were undone")
		})
	}
}

// A second mount of an overlay gives each file another device number, as a reboot can.
func TestToolsAsRootUndoGoesOnAfterARemount(t *testing.T) {
	f := NewRootFixture(t)
	f.NeedTools("mount", "umount")
	const mount = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none app"
	s := open(f.Outside().Mounting())
	s.run("cd ..", "mkdir disk", "mount -t tmpfs none disk", "cd disk", "mkdir lower upper work app spare", mount,
		"cd app", "echo old | tee script notes", "$C --journal -g fs:rw:. -- chmod +x script",
		"$C --journal -g fs:rw:. -- mv notes notes.md")
	device := s.run("stat -c %d .")
	s.run("cd ..", "umount app", "for n in $(seq 8); do mount -t tmpfs none spare; done", mount, "cd app")
	require.NotEqual(t, device, s.run("stat -c %d ."))
	s.run(`for id in $($C changes --sessions | tail -n +2 | cut -c-8); do $C undo --session $id || break; done`)
	assert.Equal(t, "notes 644\nscript 644", s.run("stat -c '%n %a' *"))
}
