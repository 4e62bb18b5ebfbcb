// Package settings takes the secrets out of a tool's settings, so that a profile
// can carry the rest into a session. A secret is told by its name, or by its place in a URL.
package settings

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Pattern compiles a regular expression when it is first used, so that a start that never needs it is not slowed.
func Pattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	// words splits at punctuation and inside camelCase.
	words       = Pattern(`[A-Z]+[a-z0-9]*|[a-z0-9]+`)
	identifiers = Pattern(`[\w-]+`)
	// userInfo matches a URL's user, and a password even if it has a slash or the URL has no scheme.
	userInfo  = Pattern(`(://)(?:[^\s/:@]*:\d*[^\d\s/][^\s,|]*|[^\s/,|]*)@|(^|[\s=,"'])[\w.%-]+:[^\s/@"']+@`)
	parameter = Pattern(`([?&])([\w-]+)=[^\s&,|"']*`)

	secretParts = strings.Fields("token passw passphrase secret credential apikey authorization cookie header")
	secretWords = strings.Fields("auth key otp pass pat pwd sig signature username")
	switches    = strings.Fields("true false yes no on off 0 1")
	placeEnds   = strings.Fields("dir folder home root cache tmp userconfig globalconfig")
)

// IsSecret reports whether a setting is a credential. A switch is not, nor is a count of tokens.
func IsSecret(name, value string) bool {
	lower := strings.ToLower(name)
	isCount := strings.HasSuffix(lower, "tokens") && strings.Trim(value, "0123456789") == ""
	if isCount || slices.Contains(switches, strings.ToLower(value)) {
		return false
	}
	isSecretWord := func(word string) bool { return slices.Contains(secretWords, strings.ToLower(word)) }
	return slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(lower, part) }) ||
		slices.ContainsFunc(words().FindAllString(name, -1), isSecretWord)
}

// WithoutLogins removes the credentials from each URL in a text. The address stays, so
// that a tool fails at the user's own registry and does not turn to the public one.
func WithoutLogins(text string) string {
	text = userInfo().ReplaceAllStringFunc(text, func(match string) string {
		if match == "://git@" {
			return match // the account that ssh needs
		}
		return userInfo().ReplaceAllString(match, "$1$2")
	})
	return parameter().ReplaceAllStringFunc(text, func(match string) string {
		if name, value, _ := strings.Cut(match, "="); IsSecret(name, value) {
			return name + "="
		}
		return match
	})
}

// Carry returns the value that a session gets for a setting. It gets no secret, and no setting
// that moves a tool's own files to a directory elsewhere, where it could not write.
func Carry(name, value string) (carried string, ok bool) {
	bare := strings.Trim(value, `"'`)
	isPlace := (strings.HasPrefix(bare, "/") || strings.HasPrefix(bare, "~")) &&
		slices.ContainsFunc(placeEnds, func(end string) bool { return strings.HasSuffix(strings.ToLower(name), end) })
	if isPlace || IsSecret(name, bare) || WithoutLogins(name) != name || strings.ContainsRune(name+value, 0) {
		return "", false
	}
	return WithoutLogins(value), true
}

// FirstSecret returns the number of the first line that may hold a secret, or zero. It is for files
// of any format, so it errs on the side of a secret, and it reads comments too.
func FirstSecret(text string) int {
	for i, line := range strings.Split(text, "\n") {
		if WithoutLogins(line) != line || strings.ContainsRune(line, 0) {
			return i + 1
		}
		names := append(identifiers().FindAllString(line, -1), "")
		for j, name := range names[:len(names)-1] {
			if IsSecret(name, names[j+1]) {
				return i + 1
			}
		}
	}
	return 0
}
