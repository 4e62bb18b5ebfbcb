package launcher_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/launcher"
)

func output(t *testing.T, cmd *launcher.Cmd) string {
	t.Helper()
	out, err := cmd.Output()
	require.NoError(t, err)
	return string(out)
}

func TestPrivateDirectoryLastsWithTheProject(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	file, project := decoy(t), t.TempDir()
	for _, want := range []string{"", "own\n"} {
		cmd := shell(t.Context(), printFile(file)+"; echo own >"+file)
		cmd.Dir, cmd.Private = project, []string{filepath.Dir(file)}
		assert.Equal(t, want, output(t, cmd))
	}
	assert.Equal(t, "secret\n", output(t, shell(t.Context(), printFile(file), "fs:ro:"+file)))
}

func TestExtraFilesKeepTheirNumbers(t *testing.T) {
	file, err := os.Open(decoy(t))
	require.NoError(t, err)
	defer file.Close()
	cmd := shell(t.Context(), printFile("&4")+"; for fd in 3 5; do command exec 9<&$fd && echo $fd is open; done; true")
	cmd.ExtraFiles = []*os.File{nil, file}
	assert.Equal(t, "secret\n", output(t, cmd))

	file.Close()
	cmd = shell(t.Context(), "true")
	cmd.ExtraFiles = []*os.File{file}
	assert.ErrorContains(t, cmd.Start(), "cannot pass descriptor 3")
}

func TestChildrenHaveTheirOwnVariables(t *testing.T) {
	cmd := shell(t.Context(), `echo "$KEY,$MODE"; /bin/sh -c 'echo "$KEY,$MODE"'; true`, "exec:full")
	cmd.Env = []string{"KEY=decoy"}
	cmd.Children = &launcher.Children{Profiles: cmd.Profiles, Env: []string{"MODE=tool"}, Withhold: []string{"KEY"}}
	assert.Equal(t, "decoy,\n,tool\n", output(t, cmd))
}
