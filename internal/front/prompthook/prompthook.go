// Package prompthook is the hook that marks a checkpoint when a user gives a coding agent a prompt.
// Claude Code, Codex and Gemini CLI all send such a hook the same JSON, and read the same JSON back.
package prompthook

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/contain/contain/internal/front/report"
)

const (
	// Patience is the longest that a prompt waits for its checkpoint.
	Patience = 20 * time.Second
	// maxInput is far above a prompt that fills a model's context.
	maxInput = 64 << 20
	// maxWords and maxRunes bound a checkpoint's name.
	maxWords, maxRunes = 8, 60
	// taskReport starts the prompt with which Claude Code tells its model that a background task has ended.
	taskReport = "<task-notification>"
)

// Run reads an agent's message, and calls mark with the first words of the prompt. Run cannot fail, since an agent may
// drop a prompt whose hook fails. It writes only a systemMessage, which the agent shows the user and not the model.
func Run(in io.Reader, out io.Writer, mark func(name string) error) {
	done := make(chan string, 1)
	go func() { done <- handle(in, mark) }()
	var problem string
	select {
	case problem = <-done:
	case <-time.After(Patience):
		problem = fmt.Sprintf("this prompt has gone ahead without its checkpoint, which took over %v", Patience)
	}
	if problem != "" {
		message := map[string]string{"systemMessage": "contain: " + report.Escape(problem)}
		_ = json.NewEncoder(out).Encode(message) // there is no other way to tell the user
	}
}

// handle returns what the user must be told, or "".
func handle(in io.Reader, mark func(name string) error) (problem string) {
	var message struct {
		Prompt   string `json:"prompt"`
		Subagent string `json:"agent_id"`
	}
	readErr := json.NewDecoder(io.LimitReader(in, maxInput)).Decode(&message)
	if message.Subagent != "" || strings.HasPrefix(message.Prompt, taskReport) {
		return "" // the agent wrote this prompt, so it is part of the user's last turn
	}
	if err := mark(firstWords(message.Prompt)); err != nil {
		return "no checkpoint was made for this prompt: " + err.Error()
	}
	if readErr != nil {
		return "checkpoint --hook found no prompt in the JSON on its standard input: " + readErr.Error()
	}
	return ""
}

// firstWords returns the start of a prompt on one line. It ends in an ellipsis if the prompt goes on.
func firstWords(prompt string) string {
	isBreak := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	var words []string
	for word := range strings.FieldsFuncSeq(prompt, isBreak) {
		if len(words) == maxWords {
			words[maxWords-1] += "…"
			break
		}
		words = append(words, word)
	}
	name := strings.Join(words, " ")
	if start := fmt.Sprintf("%.*s", maxRunes, name); start != name {
		return strings.TrimSpace(fmt.Sprintf("%.*s", maxRunes-1, name)) + "…"
	}
	return name
}
