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

// newProject returns a repository in a home of the test's own.
func newProject(t *testing.T) string {
	home := filepath.Dir(decoy(t))
	for _, name := range []string{"XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	require.NoError(t, os.MkdirAll(home+"/app/.git", 0o755))
	files := map[string]string{".git/HEAD": "ref: refs/heads/main\n", ".env": "KEY=decoy\n", "kept": "before\n"}
	for name, text := range files {
		require.NoError(t, os.WriteFile(home+"/app/"+name, []byte(text), 0o644))
	}
	return home + "/app"
}

func TestProjectBundleWithItsChangesAndUndo(t *testing.T) {
	dir := newProject(t)
	cmd := launcher.Command(t.Context(), grant.Grant{}, "sh", "-c", "cat .env ../file; echo after >kept; echo >added")
	cmd.Dir = dir
	require.NoError(t, cmd.LoadProject())
	require.ErrorContains(t, cmd.LoadProfiles("git"), "only once")
	_, err := cmd.Changes()
	require.ErrorContains(t, err, "no journal")
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Regexp(t, `^KEY=\w+\n$`, string(out))
	assert.NotContains(t, string(out), "decoy")

	changes, err := cmd.Changes()
	require.NoError(t, err)
	require.Len(t, changes, 2)
	assert.Equal(t, []string{"added", dir + "/added", "modified"},
		[]string{changes[0].Effect, changes[0].Path, changes[1].Effect})
	patch, err := changes[1].Patch()
	require.NoError(t, err)
	assert.Contains(t, patch, "-before\n+after\n")

	require.NoError(t, cmd.Undo("added"))
	assert.NoFileExists(t, dir+"/added")
	require.NoError(t, cmd.Redo())
	require.NoError(t, os.WriteFile(dir+"/kept", []byte("the user's own"), 0o644))
	require.ErrorContains(t, cmd.Undo(), "kept is kept")
	assert.FileExists(t, dir+"/added", "a conflict leaves every path as it is")
	require.NoError(t, cmd.Undo("added"))
	assert.NoFileExists(t, dir+"/added")
}

func TestProfileFromAFileWithASecretAndALimit(t *testing.T) {
	dir := newProject(t)
	profile := "version = 1\ninclude = [\"git\"]\nenv = [\"A=profile\", \"B=profile\"]\n" +
		"memory = \"50M\"\ngrants = [\"exec:full\"]\n"
	require.NoError(t, os.WriteFile(dir+"/job.toml", []byte(profile), 0o644))
	cmd := launcher.Command(t.Context(), grant.Grant{}, "sh", "-c",
		"echo $A $B $KEY; exec dd if=/dev/zero of=/dev/null bs=200M count=1000")
	cmd.Secrets = []launcher.Secret{
		{Name: "KEY", Hosts: []string{"api.example.test"}, Value: "ghp_DecoyDecoyDecoyDecoyDecoy"},
	}
	require.NoError(t, cmd.Load(launcher.Selection{Profiles: []string{dir + "/job.toml"}, Env: []string{"B=caller"}}))
	out, err := cmd.Output()
	require.EqualError(t, err, "signal: killed (the limit on memory was reached)")
	assert.Regexp(t, "^profile caller ghp_placeholder", string(out))
	assert.Equal(t, "memory", exitOf(t, err).Ending().Limit)
}

func TestMessagesNameFields(t *testing.T) {
	cmd := shell(t.Context(), ":")
	cmd.Mode, cmd.Loopback = launcher.ModeKernelOnly, true
	require.EqualError(t, cmd.Run(), "Loopback needs the authorizer, so it cannot go with ModeKernelOnly")
	cmd = shell(t.Context(), ":")
	require.NoError(t, cmd.Run())
	assert.Regexp(t, "choose another with Dir$", cmd.Warnings()[0])
	assert.ErrorContains(t, shell(t.Context(), ":", "fs:ro:/absent/--fast").Run(), "/absent/--fast")
}

func TestCheckpointOfARunningCommand(t *testing.T) {
	dir := newProject(t)
	cmd := launcher.Command(t.Context(), grant.Grant{}, "sh", "-c", "echo ready; read line")
	cmd.Dir = dir
	require.NoError(t, cmd.LoadProject())
	_, err := cmd.Checkpoint("too early")
	require.ErrorContains(t, err, "needs a running command")
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = out.Read(make([]byte, 1))
	require.NoError(t, err)

	for want := 1; want <= 2; want++ {
		number, err := cmd.Checkpoint("a turn")
		require.NoError(t, err)
		assert.Equal(t, want, number)
	}
	_, err = in.Write([]byte("go\n"))
	require.NoError(t, err)
	require.NoError(t, cmd.Wait())
	changes, err := cmd.Changes()
	require.NoError(t, err)
	assert.Empty(t, changes)
	assert.NoError(t, cmd.Undo(), "a run with no change has nothing to undo")
}

func TestHeldChangesCanBeAcceptedOrDiscarded(t *testing.T) {
	dir := newProject(t)
	require.NoError(t, os.WriteFile(dir+"/.env", []byte("API_TOKEN=decoyZq81Lm0Pw7Xv3Rt9Yb2\n"), 0o644))
	cmd := launcher.Command(t.Context(), grant.Grant{}, "sh", "-c", "echo A=1 >.env; echo x >.envrc")
	cmd.Dir = dir
	require.NoError(t, cmd.LoadProject())
	require.ErrorContains(t, cmd.Accept(), "must have run")
	require.NoError(t, cmd.Run())

	changes, err := cmd.Changes()
	require.NoError(t, err)
	require.Len(t, changes, 2)
	assert.True(t, changes[0].IsHeld && changes[1].IsHeld)
	patch, err := changes[0].Patch()
	require.NoError(t, err)
	assert.Contains(t, patch, "+A=1\n")
	assert.NotContains(t, patch, "decoyZq81")

	require.ErrorContains(t, cmd.Accept(), "API_TOKEN; contain accept --force")
	assert.FileExists(t, dir+"/.envrc")
	require.NoError(t, cmd.Discard(".env"))
	require.ErrorContains(t, cmd.Discard(".env"), "nothing is held")
}
