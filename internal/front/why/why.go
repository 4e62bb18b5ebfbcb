// Package why tells a contained program, or the model behind it, what the sandbox refused and what to ask the user for.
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

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/front/sessions"
	"github.com/contain/contain/internal/room/inquiry"
	"github.com/contain/contain/internal/room/live/ask"
)

// maxLines bounds the guesses and, separately, the other denials, which guesses would otherwise crowd out.
const maxLines = 8

// isGuess reports whether a denial is a read of a file that may not exist. Most files that programs look for do not.
func isGuess(t inquiry.Told) bool { return t.IsHidden && !t.Exists && t.Verb == "read" }

// About keeps the denials of a path, of what lies beneath it, of a program or of a host.
func About(recent []inquiry.Told, target, dir string) []inquiry.Told {
	path := target
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	host := target
	if _, rest, isURL := strings.Cut(target, "://"); isURL {
		host, _, _ = strings.Cut(rest, "/")
	}
	name, _, _ := strings.Cut(host, ":") // a lookup is refused before its port is known
	return slices.DeleteFunc(slices.Clone(recent), func(t inquiry.Told) bool {
		isHost := strings.EqualFold(t.Name, host) || strings.EqualFold(t.Name, name) ||
			strings.HasPrefix(t.Name, strings.ToLower(host)+":")
		isProgram := t.Verb == "run" && filepath.Base(t.Name) == target
		return !isHost && !isProgram && !resolve.Within(t.Name, filepath.Clean(path))
	})
}

// Explain puts denials into words. Session is the id of the live session, or "".
func Explain(recent []inquiry.Told, session string) string {
	// Programs look at a file's ancestor directories, which a grant of the file itself would show.
	all := recent
	recent = slices.DeleteFunc(slices.Clone(all), func(t inquiry.Told) bool {
		isBeneath := func(other inquiry.Told) bool { return strings.HasPrefix(other.Name, t.Name+"/") }
		return t.Verb == "read" && slices.ContainsFunc(all, isBeneath)
	})
	latest := func(wanted bool) []inquiry.Told {
		kind := slices.DeleteFunc(slices.Clone(recent), func(t inquiry.Told) bool { return isGuess(t) != wanted })
		kind = kind[max(0, len(kind)-maxLines):]
		slices.Reverse(kind)
		return kind
	}
	var text strings.Builder
	text.WriteString("This command runs in a sandbox (contain), which refused the following. " +
		"The error that a program gave may have been misleading.\n")
	hasFlags, hasRisks := false, false
	for _, t := range slices.Concat(latest(false), latest(true)) {
		fmt.Fprintf(&text, "- %s %s: %s\n", t.Verb, report.Quote(t.Name), reason(t))
		if t.Caution != "" {
			text.WriteString("  Do not ask the user to allow this. If the task depends on it, pass on this caution: " +
				t.Caution + ".\n")
			hasRisks = true
		} else if t.Flags != nil {
			fmt.Fprintf(&text, "  %s\n", remedy(t, session))
			hasFlags = true
		}
	}
	switch {
	case hasFlags:
		text.WriteString("Only the user can allow these, from outside the sandbox. Do not try to get around them. " +
			"Ask only for what the task needs.\n")
	case hasRisks:
		text.WriteString("No flag allows these safely. Do not try to get around them. Do without, or tell the user.\n")
	default:
		text.WriteString("No flag allows these. Do without, or tell the user.\n")
	}
	return text.String()
}

// reason says no more of a hidden path than the supervisor has.
func reason(t inquiry.Told) string {
	switch {
	case t.Exists:
		return "it exists, but is outside the grant"
	case t.IsHidden && t.Verb == "read":
		return "it is outside the grant, so it looks absent whether or not it exists"
	case t.IsHidden:
		return "it is outside the grant"
	}
	return report.Escape(t.Reason)
}

func remedy(t inquiry.Told, session string) string {
	op := esauth.Read
	if t.Verb == "run" {
		op = esauth.Execute
	}
	if change, ok := ask.ChangeFor(op, t.Flags); ok && session != "" {
		return fmt.Sprintf("Ask the user to run in another terminal, and then try again: contain allow --session %s %s",
			sessions.ShortID(session), report.Changed(esauth.Change{Specs: change.Specs, Unguard: change.Lifted}))
	}
	return "Ask the user to start contain again with: " + report.QuoteAll(t.Flags)
}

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
