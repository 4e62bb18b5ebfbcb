package journal

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestChangesListsTheNetEffect(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{"edited", "deleted", "dir/moved", "same", "touched", "package.json"} {
		f.Write(name, name+"\n")
	}
	f.Write(".gitignore", "build/\r\n")
	f.MarkRepository(f.Project)
	assert.Contains(t, f.Subcommand("changes").Exits(125).Stderr, "no session has left a journal")

	r := f.AsProject().Sh(`set -e; echo >>edited; rm deleted; mv dir other; echo same >same; touch touched; ` +
		`chmod +x package.json; echo >brief; rm brief
		echo >"$(printf 'esc\033[2J\377')"; mkdir build; echo >build/a; echo >.git/ORIG_HEAD; echo >/tmp/private; ` +
		`echo >~/.cache/cached`).Succeeds()
	assert.Equal(t, "contain: files: 3 added, 2 modified, 1 deleted, 1 renamed; may later run outside: package.json; "+
		"see contain changes, or contain undo\n"+
		"contain: only in the project's private directory: /tmp/private; contain accept PATH brings one out\n",
		r.Stderr)
	assert.Equal(t, `deleted   deleted
modified  edited
added     esc\x1b[2J\xff
renamed   dir/ -> other/
modified  package.json
modified  .git/  (1 added)
modified  build/  (2 added)
`, changes(f))
	assert.Contains(t, changes(f, "--all"), "added     build/a\n")
	assert.Equal(t, "modified  edited\n", f.Outside().In(f.Path("other")).
		Run(ContainPath, "changes", "../edited").Stdout)

	var listed struct {
		Changes []struct {
			Change, Path, From string
			Bytes              []byte `json:"path_bytes"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(changes(f, "--json")), &listed))
	require.Len(t, listed.Changes, 5)
	assert.Equal(t, f.Path("esc\033[2J\377"), string(listed.Changes[2].Bytes))
	assert.Equal(t, f.Path("dir"), listed.Changes[3].From)

	assert.Empty(t, f.AsProject().Sh("cat edited").Succeeds().Stderr)
	assert.Contains(t, changes(f), "modified  edited\n", "a run that changed nothing is not the latest")
}

func TestToolsApplyThePatchOfASession(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("git")
	f.Outside().Sh(`set -e; git init -q; seq 100 >long; printf 'a\r\nb' >crlf; head -c 300 /dev/urandom >binary; ` +
		`printf '\0' >>binary; : >empty; ln -s long link
		mkdir dir; echo m >dir/moved; echo x >script; echo t >becomes-link; echo o >old; echo d >becomes-dir; ` +
		`cp -a . ../copy`).Succeeds()
	f.Contain(Journal, ExecFull).Sh(`set -e; sed -i 's/^5/five/' long; printf '\r\nc' >>crlf; echo more >>binary; ` +
		`rm empty; : >new-empty; ln -sf crlf link
		mv dir 'a dir'; chmod +x script; ln -sf long becomes-link; mv old new; echo n >>new; rm becomes-dir; ` +
		`mkdir becomes-dir; echo i >becomes-dir/inner
		echo q >"$(printf 'tab\t"\377')"; echo s >'with space'`).Succeeds()
	patch := f.Write(f.Root+"/patch", changes(f, "--diff"))
	const describe = `git add -A; git ls-files -s`
	f.Outside().In(f.Path("../copy")).Sh(`set -e; git apply "$1"; `+describe, patch).Succeeds().
		Prints(f.Outside().Sh(describe).Stdout)
}

func TestChangesOfARunningSessionAndItsChildAreListedAndUndone(t *testing.T) {
	f := NewFixture(t)
	s := open(journalled(f))
	s.run("echo >outer", `$C -g fs:rw:. -- sh -c 'echo >nested'`)
	assert.Equal(t, "added     nested\nadded     outer\n", changes(f))
	assert.Contains(t, changes(f, "--sessions"), "running")
	undo(f).Succeeds().Prints("removed  nested\nremoved  outer\n")
	assert.Empty(t, changes(f))
}

func TestToolsChangesAreNotHiddenByTheSessionsOwnIgnoreRules(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{".git/info/exclude", ".gitignore"} {
		t.Run(rules, func(t *testing.T) {
			r := newRepository(t)
			writeFiles(r.Fixture, "src/code")
			r.session("echo src/ >>" + rules + "; echo planted >>src/code")
			assert.Contains(t, changes(r.Fixture), "modified  src/code\n")
			assert.Contains(t, changes(r.Fixture, "--diff"), "+planted\n")
		})
	}
}
