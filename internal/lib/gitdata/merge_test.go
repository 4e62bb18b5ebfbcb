package gitdata

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parsed(t *testing.T, text string) []Setting {
	settings, err := ParseConfig(text)
	require.NoError(t, err, "%q", text)
	return settings
}

func TestChangedKeysComeInOrder(t *testing.T) {
	before, after := "[a]\ngone=1\nsame=1\nlist=1\nlist=2\n", "[a]\nnew=1\nlist=2\nlist=1\n[A]\nSame = \"1\"\n"
	assert.Equal(t, []string{"a.new", "a.list", "a.gone"}, ChangedKeys(parsed(t, before), parsed(t, after)))
}

func TestCopyKeysKeepsTheLayout(t *testing.T) {
	for _, c := range []struct{ into, from, want string }{
		{"# top\n[a]\n  Key=1 # why\n\tz = 2\n", "[a]key=3", "# top\n[a]\n  Key = 3 # why\n\tz = 2\n"},
		{"[a]\n\tz = 2\n\n[b]\n", "[a]key=\" x;\"", "[a]\n\tz = 2\n\tkey = \" x;\"\n\n[b]\n"},
		{"[b]\r\n\tz = 2", "[a]key=1", "[b]\r\n\tz = 2\r\n[a]\r\n\tkey = 1\r\n"},
		{"[a]\n\tkey = 1\n\tkey = 2\n[b]\n\tz = 2\n", "", "[b]\n\tz = 2\n"},
		{"[a]\n\t# why\n\tkey = 1\n", "", "[a]\n\t# why\n"},
		{"[a]\nz = 2\\", "[a]key=1", "[a]\nz = 2\\\n\n\tkey = 1\n"},
		{"", "[a]key=1\nother=2", "[a]\n\tkey = 1\n"},
	} {
		got, err := CopyKeys(c.into, c.from, []string{"a.key"})
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
	_, err := CopyKeys("[a]\n", "[a", nil)
	assert.Error(t, err)
	_, err = CopyKeys("[a]\n", "key = outside any section", []string{".key"})
	assert.Error(t, err)
}

func oddConfig(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	text := pick("", "", "\ufeff", "# top\n")
	for range random.IntN(4) {
		text += pick("[a]", "[A]", "[a.b]", `[a "b"]`, `[a "B.\"\\"]`, " [c]") + pick("\n", "\n", " ", "", " ; note\n")
		for range random.IntN(4) {
			text += pick("", "\t") + pick("x", "X", "y", "z-1") + pick("\n", "=\n", " = 1\n", "=2 # note\n\n",
				" = a\\\n b\n", " = \" #;\"\n", ` = \t\n\"\\`+"\n", " = c \\\n\n", " = \"\r\"\n", "=3\n# note \\\n")
		}
	}
	if random.IntN(3) == 0 {
		text = strings.TrimSuffix(text, "\n") + pick("", "\n[c]y=end\\", "\n[a]x=end\\\n")
	}
	return strings.ReplaceAll(text, "\n", pick("\n", "\n", "\r\n"))
}

func TestCopiedKeysAreReadByGitAsIntended(t *testing.T) {
	dir, random := tempDir(t), rand.New(rand.NewPCG(1, 2))
	read := func(text string) map[string][]string {
		require.NoError(t, os.WriteFile(dir+"/config", []byte(text), 0o600))
		values := map[string][]string{}
		for entry := range strings.SplitSeq(mustGit(t, dir, "", "config", "-f", "config", "-lz"), "\x00") {
			if key, value, hasValue := strings.Cut(entry, "\n"); hasValue {
				values[key] = append(values[key], value)
			} else if key != "" {
				values[key] = append(values[key], "true")
			}
		}
		return values
	}
	for i := range 5000 {
		into, from := oddConfig(random), oddConfig(random)
		keys := ChangedKeys(parsed(t, into), parsed(t, from))
		keys = slices.DeleteFunc(keys, func(string) bool { return random.IntN(3) == 0 })
		got, err := CopyKeys(into, from, keys)
		require.NoError(t, err, "%q from %q", into, from)
		require.Equal(t, strings.Count(into, "note"), strings.Count(got, "note"), "%q", into)
		if i < 100 {
			want, source := read(into), read(from)
			for _, key := range keys {
				if want[key] = source[key]; want[key] == nil {
					delete(want, key)
				}
			}
			require.Equal(t, want, read(got), "%q from %q", into, from)
		}
	}
}
