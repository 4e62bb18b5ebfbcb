package denials

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/esauth"
)

const tag = "contain-0123"

func logLine(pid int, sender, message string) []byte {
	line, _ := json.Marshal(map[string]any{
		"eventType": "logEvent", "processID": pid, "senderImagePath": sender, "eventMessage": message,
	})
	return line
}

const kext = "/System/Library/Extensions/Sandbox.kext/Contents/MacOS/Sandbox"

func TestParse(t *testing.T) {
	for message, want := range map[string]Denial{
		"Sandbox: cat(41) deny(1) file-read-data /Users/u/my file": {
			esauth.Process{PID: 41, Name: "cat"}, "file-read-data", "/Users/u/my file",
		},
		"3 duplicate reports for Sandbox: A (GPU)(7) deny(1) mach-lookup a.b": {
			esauth.Process{PID: 7, Name: "A (GPU)"}, "mach-lookup", "a.b",
		},
		"1 duplicate report for Sandbox: nc(9) deny(1) network-outbound *:443": {
			esauth.Process{PID: 9, Name: "nc"}, "network-outbound", "*:443",
		},
		"Sandbox: sh(2) deny(1) process-fork": {
			esauth.Process{PID: 2, Name: "sh"}, "process-fork", "",
		},
		"Sandbox: sh(2) deny(1) file-write-create /a\nb(3) deny(1) x /c": {
			esauth.Process{PID: 2, Name: "sh"}, "file-write-create", "/a\nb(3) deny(1) x /c",
		},
	} {
		got, ok := Parse(logLine(0, kext, message+"\n"+tag), tag)
		assert.True(t, ok, message)
		assert.Equal(t, want, got)
	}
	const denial = "Sandbox: cat(41) deny(1) file-read-data /file"
	for why, line := range map[string][]byte{
		"the heading":          []byte(`Filtering the log data using "composedMessage CONTAINS "` + tag + `""`),
		"another session":      logLine(0, kext, denial+"\ncontain-4567"),
		"a path with our tag":  logLine(0, kext, denial+"\n"+tag+"\ncontain-4567"),
		"forged by a process":  logLine(41, kext, denial+"\n"+tag),
		"another part of XNU":  logLine(0, "/kernel", denial+"\n"+tag),
		"something it allowed": logLine(0, kext, "Sandbox: cat(41) allow file-read-data /file\n"+tag),
		"cut short":            logLine(0, kext, denial+"\n"+tag)[:40],
	} {
		_, ok := Parse(line, tag)
		assert.False(t, ok, why)
	}
}
