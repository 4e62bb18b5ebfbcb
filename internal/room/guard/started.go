package guard

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/pattern"
)

// A held hook or MCP server often does no more than start a script of the project's. This part of the survey holds
// such scripts too.

var (
	// starters are the settings whose commands an agent runs unasked.
	starters = strings.Fields(`.mcp.json .github/mcp.json .claude/settings.json .claude/settings.local.json
		.codex/hooks.json .cursor/hooks.json .cursor/mcp.json .gemini/settings.json opencode.json`)
	scriptEndings = strings.Fields(".sh .bash .zsh .py .js .mjs .cjs .ts .rb .pl .php")
)

// holdStarted holds the scripts that a work tree's hooks and agents' settings name.
func (s *Set) holdStarted(top string, hookDirs []string) {
	for _, name := range starters {
		var settings any
		text, _ := gitdir.ReadFile(top + "/" + name) // most are absent
		if json.Unmarshal([]byte(text), &settings) == nil && s.heldBy(file{path: top + "/" + name}) != nil {
			s.holdScripts(top, commandsIn(settings, false))
		}
	}
	for _, dir := range hookDirs {
		entries, _ := list(dir) // there need be none
		for _, f := range entries {
			if slices.Contains(hookNames, path.Base(f.path)) {
				text, _ := gitdir.ReadFile(f.path)
				s.holdScripts(top, text)
			}
		}
	}
}

// commandsIn returns the strings beneath each "command" and "args" of a JSON value.
func commandsIn(value any, isCommand bool) (text string) {
	switch value := value.(type) {
	case map[string]any:
		for key, each := range value {
			text += commandsIn(each, key == "command" || key == "args")
		}
	case []any:
		for _, each := range value {
			text += commandsIn(each, isCommand)
		}
	case string:
		if isCommand {
			return value + "\n"
		}
	}
	return text
}

func (s *Set) holdScripts(top, commands string) {
	isBreak := func(r rune) bool { return strings.ContainsRune(" \t\r\n;&|<>()=`", r) }
	for line := range strings.Lines(strings.NewReplacer(`"`, "", `'`, "").Replace(commands)) {
		line, _, _ = strings.Cut(line, "#")
		for word := range strings.FieldsFuncSeq(line, isBreak) {
			if word[0] == '$' { // the variable or the command most likely gives the project's root
				_, word, _ = strings.Cut(word, "/")
			}
			isScript := slices.Contains(scriptEndings, path.Ext(word))
			if !isScript && !strings.Contains(word, "/") {
				continue
			}
			for _, name := range []string{gitdir.From(top, word), top + "/" + word} {
				o := resolve.Describe(name)
				if o != nil && o.Stat().Is(unix.S_IFREG) && (isScript || o.Stat().Mode&0o111 != 0) &&
					resolve.Within(o.Path, top) && !s.isBeneath(o.Path, dependencyDirs) {
					s.addGuard(pattern.Glob{Rule: *s.git, Base: o.Path})
				}
			}
		}
	}
}
