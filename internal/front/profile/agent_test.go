package profile

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCodexKeepsItsArgumentsAndTheUsersTrust(t *testing.T) {
	h := newHome(t)
	codex, app := h.write("bin/codex", ""), h.dir+"/app"
	argv := func() []string {
		s, err := Select([]string{codex, "exec", "hello"}, Run{Dir: app, Project: app})
		require.NoError(t, err)
		assert.Equal(t, []string{codex, "exec", "hello"}, append(s.Argv[:1:1], s.Argv[len(s.Argv)-2:]...))
		assert.Contains(t, s.Argv, `shell_environment_policy.exclude=["OPENAI_API_KEY","CODEX_API_KEY"]`)
		return s.Argv
	}
	distrust := `projects={"` + app + `"={trust_level="untrusted"}}`
	assert.Contains(t, argv(), distrust)
	h.write(".codex/config.toml", `[projects."`+app+`"]`+"\ntrust_level = \"trusted\"\n")
	assert.NotContains(t, argv(), distrust)
}
