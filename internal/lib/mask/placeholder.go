package mask

import (
	"crypto/sha256"
	"math/rand/v2"
	"strings"

	"github.com/contain/contain/internal/lib/settings"
)

const (
	// MinLength is the length from which a value is not mistaken for ordinary text.
	MinLength = 8
	// JWTPrefix starts every JSON Web Token.
	JWTPrefix = "eyJ"

	marker = "placeholder"
)

// publicPrefixes say what kind of key a value is, and clients check them. A prefix comes before any shorter form of it.
const publicPrefixes = "sk-ant-api03- sk-ant-oat01- sk-ant-admin01- sk-ant- sk-proj- sk-svcacct- sk-admin- " +
	"sk-or-v1- sk- sk_live_ sk_test_ rk_live_ github_pat_ ghp_ gho_ ghs_ ghu_ glpat- npm_ pypi- hf_ gsk_ xai- " +
	"xoxb- xoxp- AIza ya29. eyJ"

// PublicPrefix returns the start of a value that says what kind of key it is, or "".
func PublicPrefix(value string) string {
	for prefix := range strings.FieldsSeq(publicPrefixes) {
		if strings.HasPrefix(value, prefix) && len(value)-len(prefix) >= MinLength {
			return prefix
		}
	}
	return ""
}

// Placeholder has the value's length, public prefix and kind of alphabet. The rest depends on the name alone, so it
// tells nothing of the value, and a tool that remembers having seen its key finds the same one in the next session.
func Placeholder(name, value string) string {
	prefix := PublicPrefix(value)
	rest := []byte(value[len(prefix):])
	alphabet, separator := "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789", ""
	if isHex(string(rest)) {
		alphabet, separator = "0123456789abcdef", "-"
	} else if prefix == JWTPrefix {
		separator = "."
	}
	letters := rand.New(rand.NewChaCha8(sha256.Sum256([]byte(name))))
	for i, c := range rest {
		if string(c) != separator {
			rest[i] = alphabet[letters.IntN(len(alphabet))]
		}
	}
	if separator == "" && len(rest) >= len(marker)+MinLength {
		copy(rest, marker)
	}
	return prefix + string(rest)
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef-") == "" }

// isPlaceholder also tries the wide alphabet, whose letters may by chance look like hexadecimal or a public prefix.
func isPlaceholder(name, value string) bool {
	return value == Placeholder(name, value) || value == filler(len(value)) ||
		value == Placeholder(name, strings.Repeat("x", len(value)))
}

// cover returns what stands in for a secret.
func cover(name, secret string) string {
	if strings.Contains(secret, "\n") {
		return blank(secret)
	} else if isPlaceholder(name, secret) {
		return secret
	}
	return Placeholder(name, secret)
}

var armour = settings.Pattern(`^-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----$`)

// blank overwrites all but PEM armour and the line breaks, with any backslash that continues a line.
func blank(text string) string {
	var blanked strings.Builder
	for line := range strings.Lines(text) {
		body := strings.TrimRight(line, "\r\n")
		if body != line {
			body = strings.TrimSuffix(body, `\`)
		}
		if !armour().MatchString(body) {
			line = filler(len(body)) + line[len(body):]
		}
		blanked.WriteString(line)
	}
	return blanked.String()
}

func filler(length int) string { return strings.Repeat(marker, length/len(marker)+1)[:length] }
