package launcher_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/launcher"
)

func TestGuardsTakePathsOutOfTheGrant(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	for _, c := range []struct {
		guards           launcher.Guards
		printed, written string
	}{
		{launcher.Guards{Hide: []string{"file"}}, "", "secret\n"},
		{launcher.Guards{Protect: []string{"./f*"}}, "secret\n", "secret\n"},
		{launcher.Guards{Hold: []string{"file"}}, "secret\n", "secret\n"},
		{launcher.Guards{Mask: []string{"file"}}, "placeh\n", "secret\n"},
		{launcher.Guards{Mask: []string{"*"}, Unguard: []string{"file"}}, "secret\n", "new\n"},
		{launcher.Guards{Hide: []string{"*"}, Unguard: []string{"file"}}, "secret\n", "new\n"},
	} {
		file := decoy(t)
		cmd := shell(t.Context(), printFile("file")+"; echo new >file; true", "fs:rw:"+filepath.Dir(file))
		cmd.Dir, cmd.Guards = filepath.Dir(file), c.guards
		out, err := cmd.Output()
		require.NoError(t, err)
		assert.Equal(t, c.printed, string(out))
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, c.written, string(text))
	}
}

func TestGuardProfileIsLoadedForTheCommandsDirectory(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir := filepath.Dir(decoy(t))
	require.NoError(t, os.Rename(dir+"/file", dir+"/.env"))
	run := func(script string) string {
		cmd := shell(t.Context(), script, "fs:rw:"+dir)
		cmd.Dir = dir
		require.NoError(t, cmd.LoadGuardProfile())
		out, err := cmd.Output()
		require.NoError(t, err)
		return string(out)
	}
	assert.Equal(t, "placeh\n", run(printFile(".env")+"; echo held >.envrc; echo >other"))
	assert.Equal(t, "held\n", run(printFile(".envrc")))
	assert.NoFileExists(t, dir+"/.envrc")
	assert.FileExists(t, dir+"/other")
}

func TestBadPatternStopsTheStart(t *testing.T) {
	cmd := shell(t.Context(), "true")
	cmd.Hide = []string{"[a"}
	assert.ErrorContains(t, cmd.Start(), `cannot hide "[a"`)
}

func TestProfileOfTheCallersGainsNothingByItsName(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir := filepath.Dir(decoy(t))
	require.NoError(t, os.WriteFile(dir+"/.env", []byte("secret\n"), 0o600))
	for _, name := range []string{"mine", "go", "system"} {
		for isMasked, want := range map[bool]string{true: "placeh\n", false: "secret\n"} {
			cmd := shell(t.Context(), printFile(dir+"/.env")+"; true")
			cmd.Profiles = append(cmd.Profiles, launcher.Profile{Name: name, Grant: grant.MustParse("fs:ro:" + dir)})
			cmd.HideDotenv, cmd.Protect = isMasked, []string{"other"}
			out, err := cmd.Output()
			require.NoError(t, err)
			assert.Equal(t, want, string(out), name)
		}
	}
}
