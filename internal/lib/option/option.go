// Package option lets a message name an option without knowing who reads it. A user of the contain command is shown
// the option's flag, and a caller of the Go API is shown its field. Both wordings are made when the message is
// formatted, so no finished text is ever searched for flags.
package option

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Name is an option as the contain command spells it, and as the Go API does. A room may declare its own.
type Name struct{ Flag, Field string }

// String returns the flag.
func (n Name) String() string { return n.Flag }

// These are the options that more than one package names.
var (
	KernelOnly = Name{"--kernel-only", "ModeKernelOnly"}
	Fast       = Name{"--fast", "ModeFast"}
	Grant      = Name{"--grant", "Grant"}
	Children   = Name{"--children", "Children"}
	Hold       = Name{"--hold", "Hold"}
	Mask       = Name{"--mask", "Mask"}
	Hide       = Name{"--hide", "Hide"}
	Protect    = Name{"--protect", "Protect"}
	Unguard    = Name{"--unguard", "Unguard"}
	Hardlinks  = Name{"--hardlinks", "Hardlinks"}
	Private    = Name{"--private", "Private"}
	Domain     = Name{"--domain", "Domains"}
	Proxy      = Name{"--proxy", "Proxy"}
	Secret     = Name{"--secret", "Secrets"}
	Dir        = Name{"-C", "Dir"}
	Profile    = Name{"-p", "the profile"}
)

// Message is a warning or an error in both wordings. Wherever it is simply printed, it names flags.
type Message struct{ WithFlags, WithFields string }

func (m Message) Error() string { return m.WithFlags }

// Sprintf formats a message. Only an argument that is a Name or a Message, or wraps one, has two wordings.
func Sprintf(format string, args ...any) Message {
	fields := slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case Name:
			fields[i] = arg.Field
		case *Message:
			fields[i] = arg.WithFields
		case error:
			fields[i] = Of(arg).WithFields
		}
	}
	return Message{fmt.Sprintf(format, args...), fmt.Sprintf(format, fields...)}
}

// Errorf is Sprintf for an error. It wraps nothing.
func Errorf(format string, args ...any) error { return Sprintf(format, args...) }

// Of returns both wordings of an error, which differ if the error wraps a Message.
func Of(err error) Message {
	text := err.Error()
	inner, ok := errors.AsType[Message](err)
	// A wrapper puts the user's text before the cause, so the last occurrence is the cause itself.
	if i := strings.LastIndex(text, inner.WithFlags); ok && i >= 0 {
		return Message{text, text[:i] + inner.WithFields + text[i+len(inner.WithFlags):]}
	}
	return Message{text, text}
}

// MarshalJSON encodes the wordings as bytes, since a path in a message need not be UTF-8.
func (m Message) MarshalJSON() ([]byte, error) {
	return json.Marshal([2][]byte{[]byte(m.WithFlags), []byte(m.WithFields)})
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (m *Message) UnmarshalJSON(data []byte) error {
	var raw [2][]byte
	err := json.Unmarshal(data, &raw)
	*m = Message{string(raw[0]), string(raw[1])}
	return err
}
