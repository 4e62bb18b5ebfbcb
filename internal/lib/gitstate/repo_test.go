package gitstate

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// format is how a repository stores its refs and names its objects.
type format struct{ refs, hash string }

var (
	plain   = format{"files", "sha1"}
	formats = []format{plain, {"files", "sha256"}, {"reftable", "sha1"}, {"reftable", "sha256"}}
)

// newGit is the git that reftables need.
var newGit = cmp.Or(os.Getenv("CONTAIN_TEST_GIT"), "git")

// gitVersion returns 245 for git 2.45, and zero if the program does not run.
func gitVersion(program string) int {
	var major, minor int
	out, _ := exec.Command(program, "version").Output()
	_, _ = fmt.Sscanf(string(out), "git version %d.%d", &major, &minor)
	return 100*major + minor
}

var newGitVersion = sync.OnceValue(func() int { return gitVersion(newGit) })

// repo is a scratch directory in which the real git works.
type repo struct {
	*testing.T
	format
	root, program string
	clock         int
}

func tempDir(t testing.TB) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return dir
}

// newRepo makes the work tree w, with one commit on main. Like every test that skips, it fails in CI without its git.
func newRepo(t *testing.T, f format) *repo {
	r := &repo{T: t, format: f, root: tempDir(t), program: "git", clock: 1_700_000_000}
	if f != plain {
		r.program = newGit
	}
	program, err := exec.LookPath(r.program)
	if err != nil || f.refs == "reftable" && newGitVersion() < 245 {
		if os.Getenv("CI") != "" {
			t.Fatal("this host lacks git 2.45 or later, on PATH or in CONTAIN_TEST_GIT")
		}
		t.Skip("this host lacks git 2.45 or later, on PATH or in CONTAIN_TEST_GIT")
	}
	r.program = program
	require.NoError(t, os.Mkdir(r.root+"/w", 0o755))
	r.sh(`git init -q -b main; mkdir d e; for f in a b d/x d/y e/z; do echo $f >$f; done
		git add .; git commit -qm one`)
	return r
}

func eachFormat(t *testing.T, formats []format, test func(*repo)) {
	t.Parallel()
	for _, f := range formats {
		t.Run(f.refs+"-"+f.hash, func(t *testing.T) {
			t.Parallel()
			test(newRepo(t, f))
		})
	}
}

// try runs a script in w, one second after the last. The function "c NAME" commits a change to a file.
func (r *repo) try(script string) (string, error) {
	r.clock++
	date := fmt.Sprintf("%d -0330", r.clock)
	cmd := exec.Command("sh", "-ec", `c() { echo $1 $GIT_AUTHOR_DATE >>$1; git add $1; git commit -qm $1; }; `+script)
	cmd.Dir = r.root + "/w"
	cmd.Env = []string{
		"PATH=" + filepath.Dir(r.program) + ":/usr/bin:/bin", "HOME=" + r.root, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Ann", "GIT_AUTHOR_EMAIL=ann@example.com", "GIT_AUTHOR_DATE=" + date,
		"GIT_COMMITTER_NAME=Ann", "GIT_COMMITTER_EMAIL=ann@example.com", "GIT_COMMITTER_DATE=" + date,
		"GIT_DEFAULT_HASH=" + r.hash, "GIT_DEFAULT_REF_FORMAT=" + r.refs, "GIT_TEST_FSYNC=0",
		"GIT_CONFIG_PARAMETERS='maintenance.auto=false' 'gc.reflogExpire=never' 'gc.reflogExpireUnreachable=never' " +
			"'protocol.file.allow=always' 'advice.sparseIndexExpanded=false'",
	}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (r *repo) sh(script string) string {
	r.Helper()
	out, err := r.try(script)
	require.NoError(r, err, "%s\n%s", script, out)
	return out
}

func (r *repo) gitDir() string { return r.root + "/w/.git" }

func (r *repo) open() *Repository { return mustOpen(r.T, r.gitDir()) }

func mustOpen(t testing.TB, gitDir string) *Repository {
	opened, err := Open(gitDir)
	require.NoError(t, err)
	return opened
}

func mustRead(t testing.TB, c Carrier, from string) *Snapshot {
	s, err := c.Read(from)
	require.NoError(t, err)
	return s
}

// facts returns what all the carriers stand for, by git directory.
func (r *repo) facts() map[string]map[Key]string {
	all := map[string]map[Key]string{}
	require.NoError(r, filepath.WalkDir(r.root, func(file string, entry fs.DirEntry, err error) error {
		if c, isCarrier := CarrierOf(file); isCarrier && !entry.IsDir() {
			assert.Equal(r, Carried, RoleOf(c.Name), c.Name)
			if all[c.Dir] == nil {
				all[c.Dir] = map[Key]string{}
			}
			for _, fact := range Diff(nil, mustRead(r, c, file)) {
				require.Empty(r, all[c.Dir][fact.Key], "two carriers stand for %v", fact.Key)
				all[c.Dir][fact.Key] = fact.New
			}
		}
		return err
	}))
	return all
}

func between(before, after map[Key]string) (changes []Change) {
	keys := map[Key]string{}
	maps.Copy(keys, before)
	maps.Copy(keys, after)
	for key := range keys {
		if before[key] != after[key] {
			changes = append(changes, Change{Key: key, Old: before[key], New: after[key]})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Name, b.Name) })
	return changes
}

// changes runs a script, and returns what it changed in w's git directory.
func (r *repo) changes(script string) []Change {
	r.Helper()
	before := r.facts()
	r.sh(script)
	return between(before[r.gitDir()], r.facts()[r.gitDir()])
}

func reversed(changes []Change) (back []Change) {
	for _, c := range changes {
		back = append(back, Change{c.Key, c.New, c.Old, c.Place})
	}
	return back
}

// state is git's own account of the facts.
const state = `git for-each-ref --format='%(refname) %(objectname) %(symref)'; git show-ref -d || :
	git symbolic-ref -q HEAD || git rev-parse HEAD; git ls-files --stage -v --sparse
	git stash list --date=raw --format='%H %gn %ge %gd %gs'`

// verify has git check the repository that a directory is in.
func (r *repo) verify(dir string) {
	r.Helper()
	script := "cd " + dir + "; git fsck --strict --no-dangling --no-progress"
	if r.format != plain && newGitVersion() >= 247 {
		script += "; git refs verify --strict"
	}
	assert.Empty(r, r.sh(script+"; find "+r.root+" -name '*.lock' -o -name packed-refs.new"))
}

// undoes checks that the reverse of a script's changes gives git the state that it had, and that the changes then give
// it the later state again. It leaves them undone.
func (r *repo) undoes(script string) {
	r.Helper()
	before := r.sh(state)
	changes := r.changes(script)
	require.NotEmpty(r, changes, script)
	after := r.sh(state)
	require.NoError(r, r.open().Apply(reversed(changes), "undo"), script)
	require.Equal(r, before, r.sh(state), script)
	r.verify(".")
	require.NoError(r, r.open().Apply(changes, "redo"), script)
	require.Equal(r, after, r.sh(state), script)
	require.NoError(r, r.open().Apply(reversed(changes), "undo"), script)
}
