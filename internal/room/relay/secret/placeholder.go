package secret

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"slices"
	"strings"
)

// shape is what a session may know of a value. Only the shape and the length decide which bytes of a stream wait. If
// the value itself did, a session could have the host echo its guesses, and learn from each delay which was right.
type shape struct {
	// public is the length of the start that is no secret.
	public int
	// distinctive is the length of the shortest start that ordinary text does not have. A text that ends after that
	// start has been cut off within the value.
	distinctive int
	// letters are the bytes that can follow the public start.
	letters alphabet
}

// wordlikePrefixes are the public prefixes that ordinary text has too, as in "task-list", "hf_hub" or any JSON in
// base64.
var wordlikePrefixes = []string{"", "sk-", "npm_", "pypi-", "hf_", "gsk_", "xai-", jwtPrefix}

const jwtPrefix = "eyJ"

func shapeOf(value string) shape {
	prefix := publicPrefix(value)
	s := shape{public: len(prefix), distinctive: len(prefix), letters: textLetters}
	if slices.Contains(wordlikePrefixes, prefix) {
		s.distinctive = min(MinLength, len(value))
	}
	if prefix == jwtPrefix {
		s.distinctive = max(s.distinctive, strings.LastIndex(value, ".")) // an issuer's tokens all start alike
	}
	if rest := value[len(prefix):]; hexLetters.hasAll(rest) {
		s.letters = hexLetters
	} else if tokenLetters.hasAll(rest) {
		s.letters = tokenLetters
	}
	return s
}

// alphabet is one of a few fixed sets of bytes, so that it tells next to nothing of a value.
type alphabet uint8

const (
	hexLetters alphabet = iota
	tokenLetters
	textLetters
)

func (a alphabet) has(c byte) bool {
	isDigit := '0' <= c && c <= '9'
	switch a {
	case hexLetters:
		return isDigit || 'a' <= c && c <= 'f' || c == '-'
	case tokenLetters:
		return isDigit || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || strings.IndexByte("_.+/=~-", c) >= 0
	}
	return c >= ' '
}

func (a alphabet) hasAll(text string) bool {
	return !slices.ContainsFunc([]byte(text), func(c byte) bool { return !a.has(c) })
}

// firstUnfinished returns the first index from which data has the shape of an unfinished value, or len(data).
func (p pair) firstUnfinished(data []byte) int {
	prefix, earliest := p.value[:p.public], max(0, len(data)-len(p.value)+1)
	word := len(data)
	for word > earliest && p.letters.has(data[word-1]) {
		word--
	}
	for at := max(earliest, word-len(prefix)); at < len(data); at++ {
		if bytes.HasPrefix(data[at:], prefix) || bytes.HasPrefix(prefix, data[at:]) {
			return at
		}
	}
	return len(data)
}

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
