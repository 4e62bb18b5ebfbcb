package prompthook

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func run(input string, failure error) (names []string, output string) {
	var out strings.Builder
	Run(strings.NewReader(input), &out, func(name string) error {
		names = append(names, name)
		return failure
	})
	return names, out.String()
}

func TestCheckpointIsNamedByThePromptsFirstWords(t *testing.T) {
	for prompt, want := range map[string]string{
		``:                               "",
		`  fix\n\tthe\u001b\u2028build `: "fix the build",
		"1 2 3 4 5 6 7 8":                "1 2 3 4 5 6 7 8",
		"1 2 3 4 5 6 7 8 9":              "1 2 3 4 5 6 7 8…",
		strings.Repeat("語", 60):          strings.Repeat("語", 60),
		strings.Repeat("語", 1<<20):       strings.Repeat("語", 59) + "…",
		strings.Repeat("a", 58) + " bcd": strings.Repeat("a", 58) + "…",
	} {
		names, output := run(`{"hook_event_name": "UserPromptSubmit", "prompt": "`+prompt+`"}`, nil)
		assert.Equal(t, []string{want}, names)
		assert.Empty(t, output)
	}
}

func TestPromptThatTheAgentWroteIsNoCheckpoint(t *testing.T) {
	for _, input := range []string{`{"prompt": "search", "agent_id": "a1"}`, `{"prompt": "<task-notification>\n"}`} {
		names, output := run(input, nil)
		assert.Empty(t, names)
		assert.Empty(t, output)
	}
}

func TestFailureIsToldToTheUserAlone(t *testing.T) {
	_, output := run(`{"prompt": "go"}`, errors.New("the disk is full"))
	assert.JSONEq(t, `{"systemMessage": "contain: no checkpoint was made for this prompt: the disk is full"}`, output)
}

func TestBadInputStillGetsACheckpoint(t *testing.T) {
	tooLong := `{"prompt": "` + strings.Repeat("a", maxInput) + `"}`
	for _, input := range []string{"", "words", `{"prompt": 1}`, tooLong} {
		names, output := run(input, nil)
		assert.Equal(t, []string{""}, names)
		assert.Regexp(t, `^{"systemMessage":"contain: checkpoint --hook found no prompt.*"}\n$`, output)
	}
}

func TestPromptDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, unstick := io.Pipe()
		defer unstick.Close()
		var out strings.Builder
		Run(stuck, &out, func(string) error { return nil })
		assert.Contains(t, out.String(), "without its checkpoint")
	})
}
