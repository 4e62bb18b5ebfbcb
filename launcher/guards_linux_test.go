package launcher_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/launcher"
	"github.com/contain/contain/launcher/containtest"
)

func TestGuardsTakePathsOutOfTheGrant(t *testing.T) {
	for _, c := range []struct {
		guards           launcher.Guards
		printed, written string
	}{
		{launcher.Guards{Hide: []string{"file"}}, "", "secret\n"},
		{launcher.Guards{Protect: []string{"./f*"}}, "secret\n", "secret\n"},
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
	dir := filepath.Dir(decoy(t))
	require.NoError(t, os.Rename(dir+"/file", dir+"/.env"))
	cmd := shell(t.Context(), printFile(".env")+"; echo >.envrc; echo >other", "fs:rw:"+dir)
	cmd.Dir, cmd.Detail = dir, launcher.DetailDenials
	require.NoError(t, cmd.LoadGuardProfile())
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Empty(t, out)
	containtest.AssertBlocked(t, cmd, esauth.Read, dir+"/.env")
	containtest.AssertBlocked(t, cmd, esauth.Create, dir+"/.envrc")
	assert.NoFileExists(t, dir+"/.envrc")
	assert.FileExists(t, dir+"/other")
}

func TestBadPatternStopsTheStart(t *testing.T) {
	cmd := shell(t.Context(), "true")
	cmd.Hide = []string{"[a"}
	assert.ErrorContains(t, cmd.Start(), `cannot hide "[a"`)
}

func TestProfileOfTheCallersGainsNothingByItsName(t *testing.T) {
	dir := filepath.Dir(decoy(t))
	require.NoError(t, os.WriteFile(dir+"/.env", []byte("secret\n"), 0o600))
	for _, name := range []string{"mine", "go", "system"} {
		for isHidden, want := range map[bool]string{true: "", false: "secret\n"} {
			cmd := shell(t.Context(), printFile(dir+"/.env")+"; true")
			cmd.Profiles = append(cmd.Profiles, launcher.Profile{Name: name, Grant: grant.MustParse("fs:ro:" + dir)})
			cmd.HideDotenv, cmd.Protect = isHidden, []string{"other"}
			out, err := cmd.Output()
			require.NoError(t, err)
			assert.Equal(t, want, string(out), name)
		}
	}
}
