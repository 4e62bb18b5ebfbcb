package gitdata

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tempDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return dir
}

// git runs the real one, apart from the user's configuration.
func git(t *testing.T, dir, input string, args ...string) (string, error) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("this host lacks git")
	}
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
	cmd.Env = []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	out, err := cmd.Output()
	return string(out), err
}

func mustGit(t *testing.T, dir, input string, args ...string) string {
	t.Helper()
	out, err := git(t, dir, input, args...)
	require.NoError(t, err, args)
	return out
}

// Git turns a tab between words into a space before 2.45, and keeps it since.
var withPlainBlanks = strings.NewReplacer("\t", " ", "\r", " ").Replace

func TestConfigIsReadAsGitReadsIt(t *testing.T) {
	lines := []string{
		"[core]", "[Core.Sub]", `[remote "a.B"]`, `[a "q\"\\x"]`, "[a]b=c", "name", "Name = value",
		`k = "a ; b" # c`, "k = a\\\nb", `k=\t\n\"`, "; note", "k =",
	}
	noise := []string{"[", "]", `"`, `\`, "\n", "\r", "\r\n", " ", "\t", "#", ";", "=", ".", "-", "9", "é", "\\\r\n"}
	dir, random, valid := tempDir(t), rand.New(rand.NewPCG(1, 2)), 0
	for range 600 {
		text := lines[random.IntN(5)] + "\n"
		for range 1 + random.IntN(4) {
			text += lines[random.IntN(len(lines))] + "\n"
		}
		for range random.IntN(3) {
			at := 1 + random.IntN(len(text))
			text = text[:at] + noise[random.IntN(len(noise))] + text[at:]
		}
		if random.IntN(10) == 0 {
			text = "\ufeff" + text
		}
		require.NoError(t, os.WriteFile(dir+"/file", []byte(text), 0o644))
		listed, gitErr := git(t, dir, "", "config", "-z", "--list", "--file", "file")
		settings, err := ParseConfig(text)
		require.Equal(t, gitErr == nil, err == nil, "%q: git says %v, and we say %v", text, gitErr, err)
		if err != nil {
			continue
		}
		valid++
		var want, got []string
		for entry := range strings.FieldsFuncSeq(listed, func(r rune) bool { return r == 0 }) {
			key, value, hasValue := strings.Cut(entry, "\n")
			if !hasValue {
				value = "true"
			}
			want = append(want, strings.Replace(key, "..", ".", 1)+"="+withPlainBlanks(value))
		}
		for _, s := range settings {
			got = append(got, strings.Replace(s.Key(), "..", ".", 1)+"="+withPlainBlanks(s.Value))
		}
		require.Equal(t, want, got, "%q", text)
	}
	assert.Greater(t, valid, 200)
}

// storeVersions makes a repository with blobs that are alike enough to be packed as deltas.
func storeVersions(t *testing.T, format string) (dir string, versions []string, ids string) {
	dir = tempDir(t)
	mustGit(t, dir, "", "init", "--bare", "--object-format="+format)
	var text string
	for i := range 200 {
		if text += fmt.Sprintf("NAME_%d=%d\n", i, i*i*7919); i >= 190 {
			versions, ids = append(versions, text), ids+mustGit(t, dir, text, "hash-object", "-w", "--stdin")
		}
	}
	return dir, versions, ids
}

func TestBlobIsFoundHoweverItIsStored(t *testing.T) {
	for name, c := range map[string]struct {
		format string
		pack   []string
	}{
		"loose":           {"sha1", nil},
		"by offset":       {"sha1", []string{"--delta-base-offset"}},
		"by name":         {"sha1", []string{"-q"}},
		"long offsets":    {"sha1", []string{"--index-version=2,16"}},
		"sha256":          {"sha256", nil},
		"sha256, by name": {"sha256", []string{"-q"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, versions, ids := storeVersions(t, c.format)
			if c.pack != nil {
				id := mustGit(t, dir, ids, append([]string{"pack-objects", "objects/pack/pack"}, c.pack...)...)
				mustGit(t, dir, "", "prune-packed")
				index := "objects/pack/pack-" + strings.TrimSpace(id) + ".idx"
				require.Contains(t, mustGit(t, dir, "", "verify-pack", "-s", index), "chain length")
			}
			for _, text := range versions {
				assert.True(t, Holds(dir, text))
				assert.False(t, Holds(dir, text+"SECRET=1\n"))
			}
		})
	}
}

func TestDamagedPackIsSurvived(t *testing.T) {
	dir, versions, ids := storeVersions(t, "sha1")
	id := mustGit(t, dir, ids, "pack-objects", "--delta-base-offset", "objects/pack/pack")
	base := dir + "/objects/pack/pack-" + strings.TrimSpace(id)
	mustGit(t, dir, "", "prune-packed")
	random := rand.New(rand.NewPCG(3, 4))
	for _, name := range []string{base + ".idx", base + ".pack"} {
		whole, err := os.ReadFile(name)
		require.NoError(t, err)
		require.NoError(t, os.Chmod(name, 0o644))
		missed := 0
		for range 300 {
			damaged := bytes.Clone(whole)
			for range 20 {
				damaged[random.IntN(len(damaged))] = byte(random.IntN(256))
			}
			require.NoError(t, os.WriteFile(name, damaged[:len(damaged)-random.IntN(100)], 0o644))
			if !Holds(dir, versions[0]) {
				missed++
			}
		}
		assert.Positive(t, missed)
		require.NoError(t, os.WriteFile(name, whole, 0o644))
		assert.True(t, Holds(dir, versions[0]))
	}
}

func TestAnotherRepositorysObjectsAreNotFollowedTo(t *testing.T) {
	other, versions, _ := storeVersions(t, "sha1")
	dir := tempDir(t)
	require.NoError(t, os.Symlink(other+"/objects", dir+"/objects"))
	assert.False(t, Holds(dir, versions[0]))
	assert.True(t, Holds(other, versions[0]))
}
