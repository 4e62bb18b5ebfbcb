package guard

import (
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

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
		Writable: func(canonical string) bool { return resolve.Within(canonical, top) },
		Connects: func(host string, _ uint16) bool { return host == "granted.test" },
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
		return p.judgeWrite(p.file(words[1]))
	case "create":
		return p.judgeCreate(p.entry(words[1]), unix.S_IFREG)
	case "symlink":
		return p.judgeCreate(p.entry(words[1]), unix.S_IFLNK)
	case "remove":
		return p.judgeRemove(p.entry(words[1]))
	case "link":
		return p.judgeLink(p.entry(words[1]), p.entry(words[2]), new(noteList))
	default:
		require.Contains(p.t, []string{"rename", "exchange"}, words[0])
		return p.judgeRename(p.entry(words[1]), p.entry(words[2]), words[0] == "exchange", new(noteList))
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
	p.refuses("hidden", "write a.pem", "remove a.pem", "create secrets/new", "link a.pem new")
	p.refuses("hidden", "rename a.pem new", "rename plain a.pem", "exchange plain a.pem")
	p.refuses("holds a guarded file", "rename deep new")
	p.allows("read plain", "lstat a.pem", "create new.pem", "rename plain new.pem", "remove alias", "read tmp/c.pem")
	assert.True(t, p.ask("read a.pem").Hidden)
}

func TestFileMovedToAHiddenNameIsTheSessionsOnlyOnceCommitted(t *testing.T) {
	p := newProject(t, empty("kept asked"), patterns(pattern.Hide, "*.pem")...)
	for _, name := range []string{"kept", "asked"} {
		var notes noteList
		require.Nil(t, p.judgeRename(p.entry(name), p.entry(name+".pem"), false, &notes))
		for i := 0; name == "kept" && i < len(notes); i++ {
			notes[i]()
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
	p.refuses("protected", "write Makefile", "remove Makefile", "create ci/Makefile", "write target")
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
