package why

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/inquiry"
)

// Hook answers an agent's hook, in the form that Claude Code uses. Before a tool call it notes the time. After the call
// it prints what was refused since that time, if anything was.
func Hook(in io.Reader, out io.Writer, inquire func(inquiry.Question) (*inquiry.Answer, error)) error {
	var call struct {
		Event string `json:"hook_event_name"`
		ID    string `json:"tool_use_id"`
	}
	if err := json.NewDecoder(in).Decode(&call); err != nil {
		return fmt.Errorf("--hook reads an agent's JSON on standard input: %w", err)
	}
	mark := filepath.Join(os.TempDir(), fmt.Sprintf(".contain-hook-%.8x", sha256.Sum256([]byte(call.ID))))
	if strings.HasPrefix(call.Event, "Pre") || strings.HasPrefix(call.Event, "Before") {
		return os.WriteFile(mark, []byte(time.Now().Format(time.RFC3339Nano)), 0o600)
	}
	noted, _ := os.ReadFile(mark)
	_ = os.Remove(mark)
	began, err := time.Parse(time.RFC3339Nano, string(noted))
	if err != nil {
		began = time.Now().Add(-unmarkedCall)
	}
	answer, err := inquire(inquiry.Question{Since: began})
	if err != nil {
		return err
	}
	recent := slices.DeleteFunc(answer.Recent, isGuess)
	if len(recent) == 0 {
		return nil
	}
	output := map[string]string{"hookEventName": call.Event, "additionalContext": Explain(recent, answer.Live)}
	return json.NewEncoder(out).Encode(map[string]any{"hookSpecificOutput": output})
}

// unmarkedCall is how far back a call is taken to have begun, if no hook ran before it.
const unmarkedCall = 5 * time.Second
