package grant

import "strconv"

// maxQuotedBytes keeps an error about a huge spec short enough to read.
const maxQuotedBytes = 200

// SpecError says why a spec was refused.
type SpecError struct {
	Spec   string // the spec as it was given
	Reason string // the cause and the fix, safe to print

	cause error
}

// Unwrap returns the error that Reason describes, if there is one.
func (e *SpecError) Unwrap() error { return e.cause }

// Error returns one line that is safe to print in a terminal.
func (e *SpecError) Error() string {
	return "invalid grant spec " + quote(e.Spec) + ": " + e.Reason
}

// quote escapes and shortens text from a spec for use in a message.
func quote(text string) string {
	if len(text) > maxQuotedBytes {
		return strconv.Quote(text[:maxQuotedBytes]) + "..."
	}
	return strconv.Quote(text)
}
