package guard

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
)

// project is a temporary tree under a set of guards. The tests only ask questions, and change nothing in it.
type project struct {
	*Set
	t   *testing.T
	top string
}

// newProject makes some files. A name that ends in a slash is a directory, and the text "-> TARGET" makes a symlink.
func newProject(t *testing.T, files map[string]string, rules ...pattern.Rule) project {
	top := resolve.Canonical(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.MkdirAll(path.Dir(top+"/"+name), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			require.NoError(t, os.Symlink(target, top+"/"+name))
		} else if !strings.HasSuffix(name, "/") {
			require.NoError(t, os.WriteFile(top+"/"+name, []byte(text), 0o644))
		}
	}
	s, err := New(rules, Place{
		Dir: top, Home: top + "/home", Granted: []string{top},
		Temp: []string{top + "/tmp"}, Reserved: []string{top + "/reserved"},
		Writable:  func(canonical string) bool { return resolve.Within(canonical, top) },
		IsPrivate: func(string) bool { return false },
		Connects:  func(host string, _ uint16) bool { return host == "granted.test" },
	})
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return project{s, t, top}
}

// file looks a name up, and follows a symlink there.
func (p project) file(name string) *resolve.Object {
	o, err := resolve.Find(p.top + "/" + name)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { o.Close() })
	return o
}

// entry looks a name up, and does not follow a symlink there.
func (p project) entry(name string) *resolve.Object {
	if st, err := resolve.Lstat(p.top + "/" + name); err == nil && st.Is(unix.S_IFLNK) {
		return resolve.Known(p.top+"/"+name, st)
	}
	return p.file(name)
}

// ask judges a call that is spelled as a verb and its paths.
func (p project) ask(call string) *refusal {
	switch words := strings.Fields(call); words[0] {
	case "read", "lstat":
		return p.judgeLook(p.file(words[1]), words[0] == "lstat")
	case "write":
		return p.judgeWrite(p.file(words[1]), change{})
	case "chmod":
		return p.judgeAlter(p.file(words[1]))
	case "create":
		return p.judgeCreate(p.entry(words[1]), change{})
	case "symlink":
		return p.judgeCreate(p.entry(words[1]), change{Change: event.Change{Kind: unix.S_IFLNK, Target: "x"}})
	case "remove":
		return p.judgeRemove(p.entry(words[1]))
	case "link":
		return p.judgeLink(p.entry(words[1]), p.entry(words[2]), nil)
	default:
		require.Contains(p.t, []string{"rename", "exchange"}, words[0])
		made := event.Change{Exchanges: words[0] == "exchange"}
		return p.judgeRename(p.entry(words[1]), p.entry(words[2]), change{Change: made})
	}
}

func (p project) allows(calls ...string) {
	p.t.Helper()
	for _, call := range calls {
		assert.Nil(p.t, p.ask(call), call)
	}
}

func (p project) refuses(reason string, calls ...string) {
	p.t.Helper()
	for _, call := range calls {
		if r := p.ask(call); assert.NotNil(p.t, r, call) {
			assert.Contains(p.t, r.Reason, reason, call)
		}
	}
}

func empty(names string) map[string]string {
	files := map[string]string{}
	for name := range strings.FieldsSeq(names) {
		files[name] = ""
	}
	return files
}

func patterns(kind pattern.Kind, list string) (rules []pattern.Rule) {
	for text := range strings.FieldsSeq(list) {
		rules = append(rules, pattern.Rule{Kind: kind, Pattern: text, List: 1})
	}
	return rules
}

func TestHiddenFileCanBeNeitherReadNorMoved(t *testing.T) {
	files := empty("a.pem plain deep/b.pem secrets/key tmp/c.pem")
	files["alias"] = "-> a.pem"
	p := newProject(t, files, patterns(pattern.Hide, "*.pem ./secrets")...)
	p.refuses("hidden", "read a.pem", "read alias", "read deep/b.pem", "read secrets/key", "read secrets/../plain")
	p.refuses("hidden", "write a.pem", "chmod a.pem", "remove a.pem", "create secrets/new", "link a.pem new")
	p.refuses("hidden", "rename a.pem new", "rename plain a.pem", "exchange plain a.pem")
	p.refuses("holds a guarded file", "rename deep new")
	p.allows("read plain", "lstat a.pem", "create new.pem", "rename plain new.pem", "remove alias", "read tmp/c.pem")
	assert.True(t, p.ask("read a.pem").Hidden)
}

func TestFileMovedToAHiddenNameIsTheSessionsOnlyOnceCommitted(t *testing.T) {
	p := newProject(t, empty("kept asked"), patterns(pattern.Hide, "*.pem")...)
	for _, name := range []string{"kept", "asked"} {
		var notes noteList
		require.Nil(t, p.judgeRename(p.entry(name), p.entry(name+".pem"), change{Notes: &notes}))
		if name == "kept" {
			require.NoError(t, notes.commit())
		}
		require.NoError(t, os.Rename(p.top+"/"+name, p.top+"/"+name+".pem"))
	}
	p.allows("read kept.pem", "remove kept.pem")
	p.refuses("hidden", "read asked.pem")
}

func TestProtectedFileCanOnlyBeRead(t *testing.T) {
	files := empty("Makefile plain target ci/jobs/run draft/jobs/new node_modules/a/Makefile")
	files["ci/jobs/linked"] = "-> ../../target"
	p := newProject(t, files, patterns(pattern.Protect, "Makefile ci/jobs absent/jobs")...)
	p.refuses("protected", "write Makefile", "chmod Makefile", "remove Makefile", "create ci/Makefile", "write target")
	p.refuses("protected", "create ci/jobs/new", "link Makefile new", "link plain ci/jobs/new")
	p.refuses("protected", "rename Makefile new", "rename plain Makefile", "exchange plain Makefile")
	p.refuses("holds a guarded file", "rename ci new", "rename draft absent")
	p.refuses("redirect", "symlink absent")
	p.allows("read Makefile", "write plain", "create ci/new", "rename draft new", "write node_modules/a/Makefile")
	assert.False(t, p.ask("write Makefile").Hidden)
}

func TestExceptionLiftsAnyGuardButAReservedOne(t *testing.T) {
	rules := append(patterns(pattern.Hide, "*.pem"),
		pattern.Rule{Kind: pattern.Protect, Pattern: "./reserved", IsReserved: true})
	rules = append(rules, patterns(pattern.Protect, "./ci")...)
	rules = append(rules, patterns(pattern.Unguard, "public.pem ci/open reserved/a")...)
	p := newProject(t, empty("public.pem private.pem ci/open ci/closed reserved/a"), rules...)
	p.allows("read public.pem", "write public.pem", "write ci/open", "remove ci/open")
	p.refuses("hidden", "read private.pem")
	p.refuses("protected", "write ci/closed", "write reserved/a")
}

func TestNegationGoesByListAndNotByLabel(t *testing.T) {
	rules := append(patterns(pattern.Protect, "tool/* !tool/data/ !tool/*.log"),
		pattern.Rule{Kind: pattern.Protect, Pattern: "b.log", List: 2})
	p := newProject(t, empty("tool/settings tool/a.log tool/b.log tool/data/a"), rules...)
	p.allows("write tool/a.log", "create tool/new.log", "write tool/data/a", "remove tool/data/a")
	p.refuses("protected", "write tool/settings", "write tool/b.log", "rename tool/a.log tool/settings")
	require.NoError(t, os.RemoveAll(p.top+"/tool/data"))
	p.refuses("redirect", "symlink tool/data")

	rules = append(patterns(pattern.Protect, "a"), pattern.Rule{Kind: pattern.Protect, Pattern: "!a", List: 2})
	_, err := New(rules, Place{})
	assert.ErrorContains(t, err, "its own list, and there is none")
}

const oldConfig = "[remote \"origin\"]\nurl = https://users.test/a\n"

// repository returns the files of a repository that has stored one blob.
func repository(t *testing.T, blob, others string) map[string]string {
	files := empty(".git/HEAD .git/refs/ .git/index .git/hooks/pre-commit " + others)
	object := fmt.Appendf(nil, "blob %d\x00%s", len(blob), blob)
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, err := w.Write(object)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	id := sha1.Sum(object)
	files[fmt.Sprintf(".git/objects/%x/%x", id[:1], id[1:])], files[".git/config"] = packed.String(), oldConfig
	return files
}

func TestDotenvIsHiddenUnlessItHasNoSecret(t *testing.T) {
	files := repository(t, "A=committed", ".env sub/.env.local .env.example venv/.env/a node_modules/a/.env")
	files[".env.test"] = "A=committed"
	p := newProject(t, files, pattern.Rule{Kind: pattern.HideDotenv})
	p.refuses("hidden", "read .env", "read sub/.env.local", "write .env", "rename .env new")
	p.allows("read .env.test", "read .env.example", "read venv/.env/a", "read node_modules/a/.env", "create .env.new")

	require.NoError(t, os.WriteFile(p.top+"/.env.test", []byte("A=committed\nB=DECOY"), 0o644))
	p.refuses("hidden", "read .env.test")
}

func TestGitsDataCanChangeButNotWhatGitRuns(t *testing.T) {
	files := repository(t, "", "plain scripts/pre-push bare/objects/ bare/refs/")
	files[".git/config"] += "[core]\nhooksPath = scripts\n"
	p := newProject(t, files, pattern.Rule{Kind: pattern.ProtectGit})
	p.allows("write .git/index", "create .git/index.lock", "create .git/refs/new", "rename plain .git/HEAD")
	p.refuses(isHook, "create .git/hooks/pre-push", "rename plain .git/hooks/pre-push")
	p.refuses(isGitsOwn, "write .git/hooks/pre-commit", "remove .git/hooks/pre-commit", "remove .git/config")
	p.refuses(isUnjudged, "write .git/config", "link .git/config new")
	p.refuses(isNoData, "create .git/unheard-of")
	p.refuses(isSymlink, "symlink .git/refs/new")
	p.refuses(isRepository, "create bare/HEAD")
	p.refuses("holds a guarded file", "rename .git new")
	p.refuses("protected", "write scripts/pre-push")
}

func TestGitsConfigIsJudgedByItsSettings(t *testing.T) {
	p := newProject(t, repository(t, "", ""), pattern.Rule{Kind: pattern.ProtectGit})
	const upstream = "[branch \"a\"]\nremote = new\n[remote \"new\"]\nurl = https://"
	for added, reason := range map[string]string{
		"[user]\nname = a\n":                          "",
		"[remote \"new\"]\nurl = https://other.test/": "",
		upstream + "granted.test/a":                   "",
		upstream + "other.test/a":                     "a session added, and that this session cannot reach",
		"url = https://other.test/a":                  "it changes remote.origin.url",
		"[core]\npager = a\n":                         "it changes core.pager, which could alter what git runs",
		"[core":                                       "git could not read it",
	} {
		text := oldConfig + added
		r := p.judgeWrite(p.file(".git/config"), change{Change: event.Change{Contents: &text}})
		if reason == "" {
			assert.Nil(t, r, added)
		} else if assert.NotNil(t, r, added) {
			assert.Contains(t, r.Reason, reason)
		}
	}
	assert.NoFileExists(t, p.top+"/.git/"+addedRemotesFile)
}
