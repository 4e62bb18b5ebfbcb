package mask

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatGitHoldsDecidesWhatIsShown(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("this host lacks git")
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	git := func(args ...string) {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		require.NoError(t, cmd.Run())
	}
	file, real, names := dir+"/.env", "KEY="+token+"\r\n", []string{"KEY"}
	masked := Shown{Text: "KEY=" + Placeholder("KEY", token) + "\r\n", Names: names, IsMasked: true}
	require.NoError(t, os.WriteFile(file, []byte("KEY=changeme\n"), 0o600))
	assert.Equal(t, Shown{Text: "PORT=80\n"}, Show(file, dotenv, "PORT=80\n"))
	git("init")
	assert.Equal(t, masked, Show(file, dotenv, real))
	git("add", "-N", ".env")
	assert.Equal(t, masked, Show(file, dotenv, real))

	git("add", ".env")
	assert.Equal(t, Shown{Text: "KEY=changeme\r\n"}, Show(file, dotenv, "KEY=changeme\r\n"))
	assert.Equal(t, Shown{"KEY=changeme\r\n", names, true, dir + "/.git/index"}, Show(file, dotenv, real))
	assert.True(t, IsStaged(file, "KEY=changeme\n"))
	assert.False(t, IsStaged(file, real))
	assert.False(t, IsStaged(dir+"/other.env", "KEY=changeme\n"))
}
