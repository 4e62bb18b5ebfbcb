package profile

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/lib/environ"
)

func (h scratchHome) hookedRun() Run {
	return Run{Dir: h.dir + "/app", Project: h.dir + "/app", Contain: "/opt/my tools/contain"}
}

func (h scratchHome) selectAgent(agent string, args ...string) Selection {
	s, err := Select(append([]string{h.write("bin/"+agent, "")}, args...), h.hookedRun())
	require.NoError(h.t, err)
	return s
}

const wantedPromptHook = `'/opt/my tools/contain' checkpoint --hook || exit 1`

// promptCommands returns the commands that Claude Code's settings run at a prompt.
func promptCommands(t *testing.T, settings string) (commands []string) {
	var parsed struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	require.NoError(t, json.Unmarshal([]byte(settings), &parsed))
	for _, group := range parsed.Hooks["UserPromptSubmit"] {
		commands = append(commands, group.Hooks[0].Command)
	}
	return commands
}

func TestClaudeGetsSettingsOfItsOwn(t *testing.T) {
	argv := newHome(t).selectAgent("claude", "--", "--settings", "{}").Argv
	assert.Equal(t, []string{"--settings", argv[2], "--", "--settings", "{}"}, argv[1:])
	assert.Equal(t, []string{wantedPromptHook}, promptCommands(t, argv[2]))
}

func TestClaudesHooksJoinTheUsersLastSettings(t *testing.T) {
	h := newHome(t)
	const own = `{"seed":12345678901234567890,"hooks":{"UserPromptSubmit":[{"hooks":[{"command":"mine"}]}]}}`
	for prefix, args := range map[string][]string{
		"":            {"--settings=first.json", "--settings", own, "hello"},
		"--settings=": {"--settings", "first.json", "--settings=" + own, "hello"},
	} {
		s := h.selectAgent("claude", args...)
		assert.Equal(t, []string{args[0], args[1], s.Argv[3], "hello"}, s.Argv[1:])
		assert.Equal(t, []string{"mine", wantedPromptHook}, promptCommands(t, strings.TrimPrefix(s.Argv[3], prefix)))
		assert.Contains(t, s.Argv[3], `"seed":12345678901234567890`)
		assert.Empty(t, s.Warnings)
	}
}

func TestSettingsThatCannotTakeAHookAreLeftAloneWithAWarning(t *testing.T) {
	h := newHome(t)
	h.write("app/plain.json", "{}")
	h.write("app/hooked.json", `{"command": "contain checkpoint --hook"}`)
	for command, warnings := range map[string]int{
		`claude --settings plain.json`:               1,
		`claude --settings hooked.json`:              0,
		`claude --settings null`:                     1,
		`claude --settings {"hooks":null}`:           1,
		`claude --settings {"hooks":{"Stop":"bad"}}`: 1,
		`codex -c hooks.UserPromptSubmit=[]`:         1,
		`codex --config=hooks.state={}`:              1,
		`codex -chooks={}`:                           1,
	} {
		words := strings.Fields(command)
		s := h.selectAgent(words[0], words[1:]...)
		assert.NotContains(t, strings.Join(s.Argv, " "), "--hook", command)
		assert.Equal(t, words[1:], s.Argv[len(s.Argv)-len(words)+1:], command)
		assert.Len(t, s.Warnings, warnings, command)
	}
}

func TestCodexTrustsItsOneHook(t *testing.T) {
	argv := newHome(t).selectAgent("codex", "-c", "hooks.Stop=[]").Argv
	assert.Contains(t, argv,
		`hooks.UserPromptSubmit=[{hooks=[{type="command",command="`+wantedPromptHook+`",timeout=30}]}]`)
	// This is the SHA-256 of the definition in the form that Codex 0.177 hashes. With another, Codex skips the hook.
	const hash = "4b06b9cf612cc6150c05eb7ae5b3a852c1778d88f4477889a1340b6365f399fc"
	assert.Contains(t, argv,
		`hooks.state={"/<session-flags>/config.toml:user_prompt_submit:0:0"={trusted_hash="sha256:`+hash+`"}}`)
}

// opencodeWithHooks returns what opencode's hooks add to an empty set of profiles, once its files are written.
func (h scratchHome) opencodeWithHooks() (env environ.List, set *Set) {
	set, err := Load(nil, h.hookedRun())
	require.NoError(h.t, err)
	require.NoError(h.t, set.AddHooks("opencode", h.selectAgent("opencode").Hooks))
	require.NoError(h.t, set.Create(nil))
	for _, v := range set.Env {
		env = append(env, v.String())
	}
	return env, set
}

func TestOpencodeGetsAPluginThroughAFreeVariable(t *testing.T) {
	h := newHome(t)
	env, set := h.opencodeWithHooks()
	settings := env.Get("OPENCODE_CONFIG_CONTENT")
	var parsed struct{ Plugin [1]string }
	require.NoError(t, json.Unmarshal([]byte(settings), &parsed))
	plugin := strings.TrimPrefix(parsed.Plugin[0], "file://")
	code, err := os.ReadFile(plugin)
	require.NoError(t, err)
	assert.Contains(t, string(code), `const contain = "/opt/my tools/contain";`)
	assert.True(t, set.Profiles[0].Grant.Covers(grant.MustParse("fs:ro:"+plugin)))
	assert.False(t, set.Profiles[0].Grant.Covers(grant.MustParse("fs:rw:"+plugin)))

	t.Setenv("OPENCODE_CONFIG_CONTENT", "{}")
	t.Setenv("npm_config_fetch_retries", "5")
	env, _ = h.opencodeWithHooks()
	assert.Len(t, env, 1)
	assert.Equal(t, settings, readText(env.Get("OPENCODE_CONFIG")))

	t.Setenv("OPENCODE_CONFIG", h.write("opencode.json", "{}"))
	s := h.selectAgent("opencode")
	assert.Zero(t, s.Hooks)
	assert.Len(t, s.Warnings, 1)
}

func TestNoHooksWithoutAFileToRun(t *testing.T) {
	h := newHome(t)
	run := h.hookedRun()
	run.Contain = ""
	s, err := Select([]string{h.write("bin/claude", "")}, run)
	require.NoError(t, err)
	assert.Len(t, s.Argv, 1)
}
