package advice

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
)

// closing reports on a run in /none/u/app that ended with a status.
func closing(t *testing.T, status int, end esauth.Record) string {
	r := New(nil)
	r.Add(esauth.Record{Type: esauth.StartRecord, Session: "s", Home: "/none/u", Dir: "/none/u/app"})
	end.Type, end.Session, end.Status = esauth.EndRecord, "s", &status
	r.Add(end)
	var text strings.Builder
	require.NoError(t, r.Write(&text, Format{}))
	return strings.TrimSuffix(text.String(), "\n")
}

func inApp(names string) (paths []string) {
	for name := range strings.FieldsSeq(names) {
		paths = append(paths, "/none/u/app/"+name)
	}
	return paths
}

func TestOverlayNotes(t *testing.T) {
	const review = "; see contain changes --diff, then contain accept or contain discard"
	for want, o := range map[string]esauth.Overlay{
		"":                                     {HeldCount: 3},
		"held: a, b, c, d and 2 more" + review: {Held: inApp("a b c d e f")},
		"held: a, a, a, a and at least 60 more" + review: {Held: inApp(strings.Repeat("a ", 64))},
		"held: .vscode" + review + "; until contain accept, git outside sees .vscode/a as modified, " +
			"and git commit -a there would revert the change": {Held: inApp(".vscode"), Tracked: inApp(".vscode/a")},
		"read placeholders for A, B in .env, ~/.npmrc; --secret NAME=HOST lets a value reach its host, " +
			"and --unguard FILE shows the real file": {Masked: []esauth.MaskedFile{
			{Path: "/none/u/app/.env", Names: []string{"B", "A"}}, {Path: "/none/u/.npmrc", Names: []string{"A"}},
		}},
		"read placeholders in a b; --unguard FILE shows the real file\ngit has staged the placeholders of a b, " +
			"which a checkout outside would write over the secrets; run git rm --cached 'a b'": {
			Masked: []esauth.MaskedFile{{Path: "/none/u/app/a b", IsStaged: true}},
		},
		"this run saw the real a without the held changes, since the run that held them lacked KEY": {
			Unseen: inApp("a"), Credentials: []string{"KEY"},
		},
		"set aside, since the real file changed meanwhile: a; see contain changes":           {SetAside: inApp("a")},
		"this run saw the real a without the held changes, since a nested session held them": {Unseen: inApp("a")},
		"copied out of the private directory: /tmp/a\n" +
			"only in the project's private directory: ~/.config/b; contain accept PATH brings one out": {
			Outputs: []string{"/tmp/a"}, Private: []string{"/none/u/.config/b"},
		},
	} {
		for _, status := range []int{0, 1, 130} {
			assert.Equal(t, want, closing(t, status, esauth.Record{Overlay: &o}))
		}
	}
}

func TestOverlayNotesAreEscaped(t *testing.T) {
	bad := inApp("\x1b[2J")
	text := closing(t, 0, esauth.Record{
		Changes: &esauth.Changes{Git: []string{"1 commit on main"}, Committed: bad},
		Overlay: &esauth.Overlay{
			Held: bad, Tracked: bad, Unseen: bad, Credentials: bad, Outputs: bad, Private: bad,
			Masked: []esauth.MaskedFile{{Path: bad[0], Names: bad, IsStaged: true}},
		},
	})
	assert.Contains(t, text, "the session's commits change ")
	assert.NotContains(t, text, "\x1b")
}
