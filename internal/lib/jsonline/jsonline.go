// Package jsonline makes a line of JSON safe to show on a terminal.
package jsonline

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// EscapeControls escapes DEL and the C1 controls. JSON lets them through in strings, and a terminal would act on them.
func EscapeControls(line []byte) []byte {
	isControl := func(r rune) bool { return r >= 0x7f && r <= 0x9f }
	if !bytes.ContainsFunc(line, isControl) {
		return line
	}
	var escaped []byte
	for _, r := range string(line) {
		if isControl(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}
