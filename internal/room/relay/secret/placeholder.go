package secret

import (
	"crypto/sha256"
	"math/rand/v2"
	"strings"
)

// publicPrefixes say what kind of key a value is, and clients check them. A prefix comes before any shorter form of it.
const publicPrefixes = "sk-ant-api03- sk-ant-oat01- sk-ant-admin01- sk-ant- sk-proj- sk-svcacct- sk-admin- " +
	"sk-or-v1- sk- sk_live_ sk_test_ rk_live_ github_pat_ ghp_ gho_ ghs_ ghu_ glpat- npm_ pypi- hf_ gsk_ xai- " +
	"xoxb- xoxp- AIza ya29. eyJ"

func publicPrefix(value string) string {
	for prefix := range strings.FieldsSeq(publicPrefixes) {
		if strings.HasPrefix(value, prefix) && len(value)-len(prefix) >= MinLength {
			return prefix
		}
	}
	return ""
}

// placeholder has the value's length, public prefix and kind of alphabet. The rest depends on the name alone, so it
// tells nothing of the value, and a tool that remembers having seen its key finds the same one in the next session.
func placeholder(name, value string) string {
	prefix := publicPrefix(value)
	rest := []byte(value[len(prefix):])
	alphabet, separator := "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789", ""
	if hexLetters.hasAll(string(rest)) {
		alphabet, separator = "0123456789abcdef", "-"
	} else if prefix == jwtPrefix {
		separator = "."
	}
	letters := rand.New(rand.NewChaCha8(sha256.Sum256([]byte(name))))
	for i, c := range rest {
		if string(c) != separator {
			rest[i] = alphabet[letters.IntN(len(alphabet))]
		}
	}
	if word := "placeholder"; separator == "" && len(rest) >= len(word)+MinLength {
		copy(rest, word)
	}
	return prefix + string(rest)
}
