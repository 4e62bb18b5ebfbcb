package profile

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sample = `# For the café
version = 1
grants = [
  "exec:full", # to run tests
  'fs:ro:~/Mes données',
]
`

func TestParseAsPeopleSave(t *testing.T) {
	for name, text := range map[string]string{
		"plain":           sample,
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"byte order mark": "\ufeff" + sample,
		"no last newline": strings.TrimSpace(sample),
		"trailing blanks": strings.ReplaceAll(sample, "\n", " \t\n"),
		"quotes and escape": strings.NewReplacer("grants", `"grants"`,
			"'fs:ro:~/Mes données'", `"fs:ro:~/Mes donn\u00e9es"`).Replace(sample),
	} {
		d, err := parse("p", []byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, []item{{"exec:full", "p", 4}, {"fs:ro:~/Mes données", "p", 5}}, d.grants, name)
	}
}

var malformed = map[string]string{
	"":                                    "p:1: the version is missing",
	"grants = []":                         "p:1: the version is missing",
	"future = 1\nversion = 2":             "p:2: this is a version 2 profile",
	`version = "1"`:                       "p:1: the version must be a whole number",
	"version =\u00a01":                    "p:1: not valid TOML: unexpected character U+00A0",
	"version = 0":                         "p:1: the version must be a whole number",
	"version = 1\nGrants = []":            `p:2: unknown key "Grants"; did you mean grants?`,
	"version = 1\n\ndeny = []":            `p:3: unknown key "deny"`,
	"version = 1\nenv.A = 'b'":            `p:2: unknown key "env.A"`,
	"version = 1\n[env]\nA = 'b'":         "p:2: a profile has no tables",
	"version = 1\nenv = []\nenv = []":     "p:3: env is given twice",
	"version = 1\ngrants = 'exec:full'":   "p:2: grants must be a list",
	"version = 1\ngrants = [['a']]":       "p:2: grants must be a list",
	"version = 1\ngrants = [\n'']":        "p:3: an entry of grants is empty",
	"version = 1\nhardlinks = 'yes'":      "p:2: hardlinks must be deny, read or allow",
	"version = 1\nhardlinks = true":       "p:2: hardlinks must be a quoted string",
	"version = 1\nenv = [\n'a'\n'b'\n]\n": "p:4: not valid TOML",
	"version = 1\nenv = ['caf\xe9']\n\n":  "p:2: not valid TOML",
	"version = 1\nenv = ['a',":            "p:2: not valid TOML",
	"\xff\xfev\x00e\x00":                  "p:1: the file is UTF-16; save it as UTF-8",
}

func TestParseNamesTheLine(t *testing.T) {
	for text, want := range malformed {
		_, err := parse("p", []byte(text))
		assert.ErrorContains(t, err, want, "%q", text)
	}
	_, err := parse("p", []byte("version = 1\nenv = "+strings.Repeat("[", maxFileSize)))
	assert.ErrorContains(t, err, "p:2: not valid TOML")
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestProfileOfAnyShapeIsRefusedInLittleMemory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("PATH", "/usr/bin:/bin")
	t.Setenv("LARGE", strings.Repeat("x ", 50_000))
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(dir+"/"+name, []byte("version = 1\n"+text), 0o644))
	}
	fill := func(unit string) string { return strings.Repeat(unit, (maxFileSize-100)/len(unit)) }
	write("large.toml", fill("# comment\n"))
	write("small.toml", "")
	write("long.toml", "env = ["+strings.Repeat("'A',", maxEntries-1)+"]")
	twice := strings.Repeat("${installed:sh,cat}", 10)
	for name, shape := range map[string]struct{ text, want string }{
		"dotted key":           {fill("a.") + "a = 1", `unknown key "a.a.a.`},
		"dotted header":        {"[" + fill("a.") + "a]", "has no tables"},
		"many headers":         {fill("[[a]]\n"), "has no tables"},
		"many keys":            {numbered("grant%d=1\n", 70_000), "did you mean grants?"},
		"many versions":        {fill("version=1\n"), "given twice"},
		"long near miss":       {"grants" + fill("s") + " = 1", `unknown key "grantsss`},
		"deep arrays":          {"env = " + fill("["), "nested more than"},
		"deep tables":          {"env = " + fill("{a="), "nested more than"},
		"wide table":           {"env = {" + fill("a=1,") + "}", "must be a list"},
		"many numbers":         {"env = [" + fill("1,") + "]", "must be a list"},
		"many entries":         {"env = [" + fill("'A',") + "]", "32768 entries"},
		"entries by includes":  {"include = ['./small.toml', './long.toml']", "32768 entries"},
		"long value":           {"memory = '" + fill("9") + "'", "longer than 128 KiB"},
		"long entry":           {"grants = ['" + fill("x") + "']", "longer than 128 KiB"},
		"long include":         {"include = ['" + strings.Repeat("x", 100_000) + "']", "there is no profile"},
		"long variable":        {"grants = ['${" + strings.Repeat("x", 100_000) + "}']", "unknown variable"},
		"large include, often": {"include = [" + strings.Repeat("'./large.toml',", 30_000) + "]", "8 MiB in all"},
		"small include, often": {"include = [" + strings.Repeat("'./small.toml',", 30_000) + "]", "4096 includes"},
		"many values":          {"optional = ['fs:ro:/" + twice + twice + "']", "1024 values"},
		"many long values":     {"optional = ['fs:ro:/" + twice + strings.Repeat("x", 100_000) + "']", "256 KiB"},
		"many multiplications": {"optional = [" + strings.Repeat("'fs:ro:/"+twice+"',", 4000) + "]", "several values"},
		"large value, often":   {"env = [" + strings.Repeat("'A=${env:LARGE}',", 30_000) + "]", "4 MiB"},
		"many empty variables": {
			"env = [" + strings.Repeat("'A="+strings.Repeat("${dir:NONE}", 64)+"',", 1100) + "]",
			"65536 times",
		},
		"many searches": {"optional = ['fs:ro:${program:" + numbered("p%d,", 15_000) + "}']", "4096 names"},
	} {
		write("p.toml", shape.text)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Load([]Reference{{Name: "./p.toml"}}, Run{Dir: dir, Project: dir})
		runtime.ReadMemStats(&after)
		if assert.ErrorContains(t, err, shape.want, name) {
			assert.Less(t, len(err.Error()), 1000, name)
		}
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(160<<20), name)
	}
}

// What the parser accepts, the TOML decoder reads alike; what it refuses has a line.
func FuzzParse(f *testing.F) {
	f.Add(sample)
	for text := range malformed {
		f.Add(text)
	}
	files, err := builtin.ReadDir("builtin")
	require.NoError(f, err)
	for _, file := range files {
		data, err := builtin.ReadFile("builtin/" + file.Name())
		require.NoError(f, err)
		f.Add(string(data))
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := parse("p", []byte(text))
		if err != nil {
			fault, ok := errors.AsType[*Error](err)
			require.True(t, ok)
			require.True(t, 1 <= fault.Line && fault.Line <= 1+strings.Count(text, "\n"), "%v", err)
			return
		}
		var decoded struct{ Grants []string }
		require.NoError(t, toml.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &decoded))
		require.Len(t, d.grants, len(decoded.Grants))
		for i, entry := range d.grants {
			require.Equal(t, decoded.Grants[i], entry.text)
			_, _ = substitute(entry.text, func(string) ([]string, error) { return []string{"a", "b"}, nil })
			literal, err := substitute(strings.ReplaceAll(entry.text, "$", "$$"), nil)
			require.NoError(t, err)
			require.Equal(t, []string{entry.text}, literal)
		}
	})
}
