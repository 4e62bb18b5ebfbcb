package overlay

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/lib/mask"
	. "github.com/contain/contain/internal/test/e2e/harness"
)

// seeds returns the range in CONTAIN_TEST_SEEDS, such as 1-1000 or 17.
func seeds(t *testing.T) (first, last int) {
	from, to, _ := strings.Cut(cmp.Or(os.Getenv("CONTAIN_TEST_SEEDS"), "1-8"), "-")
	first, err := strconv.Atoi(from)
	require.NoError(t, err)
	last, err = strconv.Atoi(cmp.Or(to, from))
	require.NoError(t, err)
	require.LessOrEqual(t, first, last)
	return first, last
}

// One random script runs in a project under -P, and in its twin with no sandbox. The twin has placeholders where the
// project has secrets, so each step must print the same in both, down to the ids of commits.
func TestToolsHeldPathsActAsWithNoSandbox(t *testing.T) {
	t.Parallel()
	const sessions, steps = 3, 25
	first, last := seeds(t)
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			for range sessions {
				w.session(steps)
			}
			w.accept()
		})
	}
}

// heldName is held at any depth, as a file or as a directory.
const heldName = "tasks"

// repositoryScript makes branches that differ in held files, in held directories and in the kinds of their entries.
const repositoryScript = `set -e
put() { for file; do mkdir -p "$(dirname "$file")"; echo "N$((n += 1))=1" >>"$file"; done; }
program() { for file; do put "$file"; printf '#!/bin/sh\necho "ran $0"\n' >"$file"; chmod +x "$file"; done; }
commit() { git add -A; git commit -qm "$1"; }
git init -q -b main
echo .env >.git/info/exclude
put a src/a src/deep/b src/deep/tasks svc/a svc/api/b lib/tasks/a .vscode/settings.json .vscode/deep/a .envrc
put .claude/settings.json .claude/commands/a .claude/plans/a
program tasks .husky/pre-commit
commit base
git switch -qc one
put a .vscode/settings.json .vscode/launch.json .idea/deep/a .mcp.json .claude/plans/b .claude/agents/a new/tasks
git rm -qr .husky lib
commit one
git switch -qc two main
git rm -qr .vscode/deep .claude .envrc src/deep
put .vscode/deep .envrc/a src/a lib/tasks/b .husky/_/a
chmod -x tasks
ln -s settings.json .vscode/link
commit two
git switch -q "$1"
`

// secrets has the key and the decoy value of each masked file.
var secrets = map[string][2]string{
	".env":         {"API_TOKEN", "decoyTop7Hq2LmZ94xKw81Rt"},
	"svc/.env":     {"DB_PASSWORD", "decoySvc3Vb8NcY52pJd60Qs"},
	"svc/api/.env": {"STRIPE_KEY", "decoyApi5Gf1TzX73mWe49Lu"},
}

// A world is the two projects of one seed.
type world struct {
	*Fixture
	twin    *Fixture
	random  *rand.Rand
	count   int  // of the texts that have been made up
	real    tree // the project as it is outside, after the last step
	wanted  tree // the twin after the last step
	history []string
}

func newWorld(t *testing.T, seed int) *world {
	w := &world{Fixture: NewFixture(t), twin: NewSerialFixture(t), random: rand.New(rand.NewPCG(uint64(seed), 0))}
	w.NeedTools("git")
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the steps so far:\n%s", strings.Join(w.history, "\n"))
		}
	})
	branch := w.pick("main", "main", "one", "two")
	w.history = []string{"on the branch " + branch}
	for _, f := range []*Fixture{w.Fixture, w.twin} {
		f.Outside().Sh(gitSettings+"\n"+repositoryScript, branch).Succeeds()
	}
	for name, secret := range secrets {
		text := "PORT=80\n" + secret[0] + "=" + secret[1] + "\n"
		w.Write(name, text)
		w.twin.Write(name, withPlaceholders(text))
	}
	w.real, w.wanted = treeOf(w.Fixture), treeOf(w.twin)
	return w
}

// gitSettings make a commit's id depend on its contents alone, and keep git from looking above the project.
var gitSettings = strings.TrimSpace(GitIdentity) + ` GIT_AUTHOR_DATE='1600000000 +0000' ` +
	`GIT_COMMITTER_DATE='1600000000 +0000' GIT_EDITOR=: GIT_CONFIG_NOSYSTEM=1 GIT_CEILING_DIRECTORIES="${PWD%/*}"`

func withPlaceholders(text string) string {
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret[1], mask.Placeholder(secret[0], secret[1]))
	}
	return text
}

const listAll = `find . -name .git -prune -o -type d -printf '%p %m\n' -o -printf '%p %y %m %s %l\n'`

func (w *world) inside() Runner { return w.AsProject("--hold=" + heldName).Unaudited().Slow() }

func (w *world) session(steps int) {
	w.history = append(w.history, "a session begins")
	inside, outside := w.inside().StartShell(), w.twin.Outside().Slow().StartShell()
	inside.Does("%s", gitSettings)
	outside.Does("%s", gitSettings)
	for range steps {
		w.step(inside, outside, w.nextLine())
	}
	w.step(inside, outside, listAll)
	outside.Wait().Succeeds()
	w.mustHaveNoSecret(inside.Wait().Succeeds().Stderr)
	w.checkOutside("")
}

func (w *world) step(inside, outside *Shell, line string) {
	w.history = append(w.history, "$ "+line)
	const format = `(%s); echo "status $?"`
	printed := inside.Begins(format, line)
	want, got := outside.Does(format, line), printed()
	if want != "status 0" {
		w.history = append(w.history, fmt.Sprintf("    %.200q", want))
	}
	w.mustHaveNoSecret(got)
	require.Equal(w.T, sortedLines(w.twin, want), sortedLines(w.Fixture, got), "the output of %s", line)
	w.wanted = treeOf(w.twin)
	w.checkOutside(line)
}

// sortedLines does away with the order of a directory's entries, and with the place of the project.
func sortedLines(f *Fixture, text string) string {
	return strings.Join(slices.Sorted(strings.SplitSeq(strings.ReplaceAll(text, f.Root, ""), "\n")), "\n")
}

func (w *world) mustHaveNoSecret(text string) {
	for _, secret := range secrets {
		require.NotContains(w.T, text, secret[1])
	}
}

// accept publishes all that is held. It takes --force, since the script may have deleted or copied a masked file.
func (w *world) accept() {
	shown := w.Subcommand("changes", "--diff")
	accepted := w.Subcommand("accept", "--yes", "--force").Succeeds()
	w.history = append(w.history, "contain accept", accepted.Stdout, accepted.Stderr)
	w.mustHaveNoSecret(shown.Stdout + shown.Stderr + accepted.Stdout + accepted.Stderr)
	after := treeOf(w.Fixture)
	require.Empty(w.T, after.differences(w.wanted), "after accept")
	require.Equal(w.T, sortedLines(w.twin, w.twin.Outside().Sh(listAll).Succeeds().Stdout),
		sortedLines(w.Fixture, w.inside().Sh(listAll).Succeeds().Stdout), "in a session after accept")
	for name, before := range w.real {
		for _, secret := range secrets {
			line := secret[0] + "=" + secret[1] + "\n"
			if strings.Contains(before.text, line) && strings.Contains(w.wanted[name].text, withPlaceholders(line)) {
				require.Contains(w.T, after[name].text, line, "%s has a placeholder for its secret", name)
			}
		}
	}
}
