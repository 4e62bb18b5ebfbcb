package profile

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
)

// findAgent returns the file to start for an agent's command, so that the agent stays in its first process.
// It fails if a contained program could have put that command there.
func (h *host) findAgent(command string) (string, error) {
	file, err := Absolute(command, h.Project)
	if !strings.Contains(command, "/") {
		file, err = exec.LookPath(command)
	}
	if err != nil || !isProgram(file) {
		return command, nil //nolint:nilerr // the launch says that it is missing
	}
	if h.isSuspect(file) {
		return "", fmt.Errorf("%s lies where a contained program can change it", file)
	}
	// Before Node.js 22.15, npm's codex starts its binary as a child.
	if pkg, isCodex := strings.CutSuffix(resolve.Canonical(file), "/@openai/codex/bin/codex.js"); isCodex {
		const binary = "codex*/vendor/*/*/codex"
		if found := h.glob(pkg+"/@openai", "codex/node_modules/@openai/"+binary, binary); len(found) == 1 {
			return found[0], nil
		}
	}
	return command, nil
}

// agentOptions returns the options that let an agent run under guards with narrowed children, where no variable can.
func (h *host) agentOptions(agent string) (options []string) {
	if agent != "codex" {
		return nil
	}
	settings := []string{
		// Codex's server would be a child, and so lack the agent's state.
		"features.daemon_auto_start=false",
		// Codex sends its variables to a helper, which starts the tools.
		`shell_environment_policy.exclude=["OPENAI_API_KEY","CODEX_API_KEY"]`,
	}
	// Codex would ask whether to trust the project, and stop when it cannot save the answer.
	root := compactJSON(h.root) // TOML quotes alike
	config := readText(project.Beneath(project.EnvDir("CODEX_HOME", ".codex"), "config.toml"))
	if !strings.Contains(config, root) {
		settings = append(settings, fmt.Sprintf(`projects={%s={trust_level="untrusted"}}`, root))
	}
	for _, setting := range settings {
		options = append(options, "-c", setting)
	}
	return options
}
