package profile

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const promptJSON = `{"hook_event_name": "UserPromptSubmit", "prompt": "fix the\nbuild"}`

// standInAgent installs a script that finds its prompt's hook among its arguments, runs the hook, and changes a file.
func standInAgent(f *Fixture, name string) string {
	return f.WriteProgram(f.Root+"/bin/"+name, `#!/bin/sh
hook=$(printf '%s\n' "$@" | sed -n 's/.*"\([^"]* checkpoint --hook[^"]*\)".*/\1/p')
printf %s '`+promptJSON+`' | sh -c "${hook:?}" && echo fixed >file
`)
}

func TestAgentMarksACheckpointAtAPromptInSilence(t *testing.T) {
	for _, agent := range []string{"claude", "codex"} {
		t.Run(agent, func(t *testing.T) {
			f := NewFixture(t)
			r := f.AsProject().Run(standInAgent(f, agent)).Succeeds().Prints("")
			assert.NotContains(t, r.Stderr, "blocked")
			assert.Regexp(t, `(?m)^ *1 .*fix the build`, f.Subcommand("changes", "--checkpoints").Succeeds().Stdout)
		})
	}
}

func TestPromptHookIsSilentWithoutAJournal(t *testing.T) {
	f := NewFixture(t)
	other := f.AsProject().StartShell()
	other.Does("echo text >file")
	for _, place := range []Runner{f.Outside(), f.Parent(), f.Parent("--kernel-only")} {
		place.Sh(`printf %s "$1" | "$2" checkpoint --hook`, promptJSON, ContainPath).Succeeds().Prints("")
	}
	assert.Equal(t, "checkpoint 1", other.Does("$C checkpoint"))
}

func TestOpencodeGetsAPluginThatItsToolsCannotChange(t *testing.T) {
	f := NewFixture(t)
	agent := f.WriteProgram(f.Root+"/bin/opencode", `#!/bin/sh
plugin=${OPENCODE_CONFIG_CONTENT#*file://}; plugin=${plugin%%\"*}
tail -n 1 "$plugin"
touch "$plugin" 2>/dev/null || echo read-only
echo "agent $npm_config_fetch_retries"
sh -c 'echo "tool ${npm_config_fetch_retries-unset}"'
`)
	f.AsProject().Run(agent).Succeeds().
		Prints(`const contain = "` + ContainPath + "\";\nread-only\nagent 0\ntool unset\n")
	assert.Contains(t, f.AsProject().DryRun(agent), "OPENCODE_CONFIG_CONTENT")
}
