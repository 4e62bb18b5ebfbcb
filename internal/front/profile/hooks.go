package profile

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/front/prompthook"
	"github.com/contain/contain/internal/front/report"
)

// Hooks is what an agent's hooks need, beside the agent's arguments.
type Hooks struct {
	// Withheld names the variables that are for the agent alone, and not for its tools.
	Withheld []string

	env   map[string]string
	files map[string]string // their texts, by name in copiesDir
}

// agentHooks has an agent run contain at each prompt, and returns the agent's new arguments. It changes no file of the
// user's, and leaves the user's own hooks in force.
//
// Gemini CLI gets no hook: the only settings that a variable can add to it must be in a file that root owns.
func (h *host) agentHooks(agent string, args []string) ([]string, Hooks) {
	switch {
	case h.Contain == "":
	case agent == "claude":
		return h.claudeHooks(args), Hooks{}
	case agent == "codex":
		return h.codexHooks(args), Hooks{}
	case agent == "opencode":
		return args, h.opencodeHooks()
	}
	return args, Hooks{}
}

// AddHooks gives an agent the files and the variables of its hooks. Create writes the files.
func (s *Set) AddHooks(agent string, hooks Hooks) error {
	for _, name := range slices.Sorted(maps.Keys(hooks.env)) {
		s.Env = append(s.Env, Variable{name, hooks.env[name], agent})
	}
	if hooks.files == nil {
		return nil
	}
	maps.Copy(s.host.copies, hooks.files)
	facets, err := s.facetsOf(item{text: "fs:ro:${cache}/" + copiesDir}, createAbsent)
	s.made = append(s.made, facets...)
	s.Profiles = append(s.Profiles, Profile{Name: agent, Grant: grant.New(facets...)})
	return err
}

const promptHookArgs = "checkpoint --hook"

// promptHook returns a shell command. A Go program that crashes exits with 2, at which an agent drops the prompt.
func (h *host) promptHook() string {
	return report.Quote(h.Contain) + " " + promptHookArgs + " || exit 1"
}

// warnUnlessHooked is for the user's settings that keep an agent from being given its hook. They may have it already.
func (h *host) warnUnlessHooked(agent, cause, settings string) {
	if !strings.Contains(settings, promptHookArgs) {
		const warning = "%s marks no checkpoints, since %s; add contain %s there, for UserPromptSubmit"
		h.warnf(warning, agent, cause, promptHookArgs)
	}
}

// hookTimeout is in seconds. It is above the hook's own limit, so that the hook can say why it gave up.
var hookTimeout = int(prompthook.Patience.Seconds()) + 10

// claudeHooks returns the arguments with the hooks in --settings. Claude Code heeds only the last such option, so the
// hooks are merged into the user's. A file is not merged, since that would put its secrets on the command line, and
// change the directory that the paths in its rules start from.
func (h *host) claudeHooks(args []string) []string {
	why := object{"type": "command", "command": report.Quote(h.Contain) + " why --hook"}
	mark := object{"type": "command", "command": h.promptHook(), "timeout": hookTimeout}
	hooks := object{"UserPromptSubmit": mark, "PreToolUse": why, "PostToolUse": why, "PostToolUseFailure": why}

	at, prefix := lastValueOf("--settings", args)
	if at < 0 {
		args, at = slices.Concat([]string{"--settings", "{}"}, args), 1
	}
	given := args[at][len(prefix):]
	merged, isMerged := withClaudeHooks(given, hooks)
	if isMerged {
		return slices.Concat(args[:at], []string{prefix + merged}, args[at+1:])
	}
	file, _ := Absolute(given, h.Project) // Claude Code reports a bad name
	h.warnUnlessHooked("Claude Code", "hooks cannot be added to its --settings", readText(file))
	return args
}

// lastValueOf returns the index of the argument that has a long option's last value, and what precedes the value in
// that argument. The index is -1 if the option is not given.
func lastValueOf(option string, args []string) (at int, prefix string) {
	at = -1
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		if strings.HasPrefix(args[i], option+"=") {
			at, prefix = i, option+"="
		} else if args[i] == option && i+1 < len(args) {
			i++
			at, prefix = i, ""
		}
	}
	return at, prefix
}

// withClaudeHooks adds a hook for each of some events to settings. It fails if they are not JSON of the right form.
func withClaudeHooks(settings string, hooks object) (merged string, isMerged bool) {
	var all map[string]json.RawMessage
	if json.Unmarshal([]byte(settings), &all) != nil || all == nil {
		return "", false
	}
	events := map[string][]any{}
	if own, hasOwn := all["hooks"]; hasOwn && (json.Unmarshal(own, &events) != nil || events == nil) {
		return "", false
	}
	for event, hook := range hooks {
		events[event] = append(events[event], object{"hooks": []any{hook}})
	}
	all["hooks"] = json.RawMessage(compactJSON(events))
	return compactJSON(all), true
}

// codexHookOption matches a setting on Codex's command line that would replace one of codexHooks, or be replaced by it.
var codexHookOption = regexp.MustCompile(`^(-c=?|--config=)?\s*hooks(\s*=|\.state|\.UserPromptSubmit)`)

// codexHooks returns the arguments with a hook, and with the setting that has Codex trust that hook and no other.
// Codex knows a hook by its place, and by the hash of its definition as JSON, with sorted keys and with the defaults.
func (h *host) codexHooks(args []string) []string {
	if slices.ContainsFunc(args, codexHookOption.MatchString) {
		h.warnUnlessHooked("Codex", "its command line sets hooks", strings.Join(args, " "))
		return args
	}
	const place = "/<session-flags>/config.toml:user_prompt_submit:0:0"
	hook := object{"type": "command", "command": h.promptHook(), "timeout": hookTimeout, "async": false}
	hash := sha256.Sum256([]byte(compactJSON(object{"event_name": "user_prompt_submit", "hooks": []object{hook}})))
	command := compactJSON(h.promptHook()) // TOML quotes alike
	return append([]string{
		"-c", fmt.Sprintf(`hooks.UserPromptSubmit=[{hooks=[{type="command",command=%s,timeout=%d}]}]`,
			command, hookTimeout),
		"-c", fmt.Sprintf(`hooks.state={%q={trusted_hash="sha256:%x"}}`, place, hash),
	}, args...)
}

//go:embed opencode_plugin.js
var opencodePlugin string

// opencodeHooks names a plugin in whichever of two variables the user has left free. opencode joins the lists of
// plugins of all its settings.
func (h *host) opencodeHooks() Hooks {
	if h.cache == "" || h.InSession {
		return Hooks{} // there is no place for the plugin
	}
	code := opencodePlugin + "\nconst contain = " + compactJSON(h.Contain) + ";\n"
	// The plugin is named by its contents, since runs side by side may be of different copies of contain.
	name := fmt.Sprintf("opencode-%.8x", sha256.Sum256([]byte(code)))
	stem := filepath.Join(h.cache, copiesDir, name)
	plugin := url.URL{Scheme: "file", Path: stem + ".js"}
	// opencode would rewrite a file that has no $schema.
	settings := compactJSON(object{"$schema": "https://opencode.ai/config.json", "plugin": []string{plugin.String()}})
	hooks := Hooks{env: map[string]string{}, files: map[string]string{name + ".js": code}}
	switch {
	case !h.isSet("OPENCODE_CONFIG_CONTENT"):
		hooks.env["OPENCODE_CONFIG_CONTENT"] = settings
	case !h.isSet("OPENCODE_CONFIG"):
		hooks.env["OPENCODE_CONFIG"], hooks.files[name+".json"] = stem+".json", settings
	default:
		h.warnf("opencode marks no checkpoints, since both OPENCODE_CONFIG and OPENCODE_CONFIG_CONTENT are set")
		return Hooks{}
	}
	// Before it loads any plugin, opencode waits for a package from npm's registry, which is not granted.
	// With npm's retries, that would take over a minute at each start.
	if retries := "npm_config_fetch_retries"; !h.isSet(retries) {
		hooks.env[retries], hooks.Withheld = "0", []string{retries}
	}
	return hooks
}

// isSet reports whether the user has a variable, or gives it to the command.
func (h *host) isSet(name string) bool { return os.Getenv(name) != "" || h.Env.Get(name) != "" }

// compactJSON sorts an object's keys, and leaves <, > and & as they are.
func compactJSON(value any) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // the values are all of plain types
	return strings.TrimSuffix(text.String(), "\n")
}
