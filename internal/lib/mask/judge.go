package mask

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/lib/settings"
)

// rule says which parts of a value are secret.
type rule uint8

const (
	lenient rule = iota // logins, well-known tokens and parameters such as password=x; it compiles no pattern
	wary                // those, long random words, and notes of a password
	strict              // all of it, unless it is plainly harmless
	always              // all of it
)

const (
	digits        = "0123456789"
	lowerCase     = "abcdefghijklmnopqrstuvwxyz"
	alphanumerics = digits + lowerCase + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	tokenBytes    = alphanumerics + "_-."
	// randomLength is the length from which a word is too long to be one of a language.
	randomLength = 20

	// otherPrefixes start well-known tokens, but a placeholder does not keep them.
	otherPrefixes = "AKIA ASIA ghr_ gldt- glrt- whsec_ rk_test_ xoxa- xapp- shpat_ dop_v1_ dckr_pat_ hvs. SG. GOCSPX-"
	publicNames   = "VITE_ NEXT_PUBLIC_ NUXT_PUBLIC_ PUBLIC_ REACT_APP_ EXPO_PUBLIC_ GATSBY_ VUE_APP_"
	// credentialEnds end the names that mean a credential wherever they appear.
	credentialEnds = "token password passwd pass passphrase secret apikey api_key api-key accesskey secretkey " +
		"privatekey extraheader authorization signature"
	// suspectEnds add to settings.IsSecret for the strict rule.
	suspectEnds = "key keys pw salt pepper pin seed mnemonic"
	// aboutEnds end a name that only says something about a secret, as TOKEN_TTL does.
	aboutEnds = "_ttl _timeout _expiry _expires _expires_in _expiration _lifetime _length _ms _seconds _minutes " +
		"_hours _days _url _uri _host _domain _port _path _file _dir _type _algorithm _provider"
)

var (
	reference = settings.Pattern(`\$\{\w+(?::?[-=]([^}]*)|\?)?\}|\$[A-Z_][A-Z0-9_]*\b`)
	// plain matches up to five words, each of which may be a number, a path, an address or a list of those.
	plain = settings.Pattern(`^(?:#[[:xdigit:]]{6}|[A-Z]:\\[\w\\ .-]*|` + plainWord + `(?: ` + plainWord + `){0,4})$`)
	// note matches a comment that ends as in "password: hunter" or "the password is hunter2".
	note  = settings.Pattern(`(\w+)(?:: +(\S+)| (?:is|was) +(\S*\d\S*))$`)
	flag  = settings.Pattern(`(?:^| )--?[A-Za-z][\w.-]*=`)
	login = settings.Pattern(`:(?:[^/ ]|/[^/ ])[^ ]*@`)
)

const plainWord = `(?:[\w.,:/@+~*'<>-]|[^\x00-\x7f])+`

func hasAny(list, text string, has func(text, item string) bool) bool {
	for item := range strings.FieldsSeq(list) {
		if has(text, item) {
			return true
		}
	}
	return false
}

// find returns the secret parts of a value. They may overlap.
func (r rule) find(key, value string) []span {
	whole, found := []span{{0, len(value)}}, spots(value)
	if !strings.Contains(value, "://") && strings.HasSuffix(strings.ToLower(key), "proxy") {
		found = append(found, loginAt(value, 0)...)
	}
	switch {
	case value == "":
		return nil
	case r == always, r == strict && !isHarmless(key, value):
		return whole
	case r == wary:
		for _, s := range runs(value, alphanumerics+"+/_-") {
			if s.end-s.start >= randomLength && isRandom(s.of(value)) {
				found = append(found, s)
			}
		}
		if m := note().FindStringSubmatchIndex(value); m != nil && namesCredential(value[m[2]:m[3]]) {
			found = append(found, span{max(m[4], m[6]), m[1]})
		}
	}
	return found
}

// isHarmless reports whether a value has no secret, apart from the logins of its URLs.
func isHarmless(key, value string) bool {
	if isReference(value) {
		return true
	} else if isSuspect(key, value) {
		return false
	}
	rest := flag().ReplaceAllStringFunc(value, func(name string) string {
		if bare := strings.TrimSuffix(name, "="); !isSuspect(bare, value) {
			return bare + "/"
		}
		return name
	})
	if found := logins(value); found != nil {
		for _, s := range slices.Backward(found) {
			rest = rest[:s.start] + rest[s.end:]
		}
		rest = strings.ReplaceAll(rest, ":@", "/@")
		// A database's address often has options, as in ?sslmode=require.
		if _, query, _ := strings.Cut(rest, "?"); !settings.IsSecret(query, "") {
			rest = strings.NewReplacer("?", "/", "&", "/", "=", "/").Replace(rest)
		}
	}
	rest = strings.ReplaceAll(reference().ReplaceAllString(rest, "$1"), ":@", "/@")
	isPlain := rest == "" || plain().MatchString(rest)
	return isPlain && !login().MatchString(rest) && !isRandom(rest) && spots(rest) == nil
}

func isReference(value string) bool { return reference().ReplaceAllString(value, "$1") == "" }

func isSuspect(key, value string) bool {
	if hasAny(aboutEnds, strings.ToLower(key), strings.HasSuffix) || strings.EqualFold(value, "null") {
		return false
	} else if namesCredential(key) || hasAny(suspectEnds, strings.ToLower(key), strings.HasSuffix) {
		key = "secret" // IsSecret still lets a switch pass
	}
	return settings.IsSecret(key, value)
}

func namesCredential(name string) bool {
	name = strings.ToLower(name)
	return hasAny(credentialEnds, name, strings.HasSuffix) && !hasAny("askpass bypass", name, strings.HasSuffix)
}

// isRandom reports whether a text has a word that is very long, or that often changes between digits and cases.
func isRandom(text string) bool {
	return len(text) >= randomLength && isHex(text) && strings.Trim(text, "-") != "" ||
		slices.ContainsFunc(runs(text, alphanumerics), func(s span) bool {
			word, changes := s.of(text), 0
			for i := 1; i < len(word); i++ {
				a, b := word[i-1], word[i]
				if (a <= '9') != (b <= '9') || a >= 'a' && b < 'a' {
					changes++
				}
			}
			return len(word) >= MinLength && changes >= 3 || len(word) >= 16 && changes > 0 || len(word) >= randomLength
		})
}

// runs returns the longest ranges that have only bytes of a set.
func runs(text, set string) (all []span) {
	for at := 0; at < len(text); at++ {
		start := at
		for at < len(text) && strings.IndexByte(set, text[at]) >= 0 {
			at++
		}
		if at > start {
			all = append(all, span{start, at})
		}
	}
	return all
}

// upTo returns a text up to the first byte of a set.
func upTo(text, set string) string {
	if end := strings.IndexAny(text, set); end >= 0 {
		return text[:end]
	}
	return text
}

// spots returns the secrets that show by their form in any text.
func spots(text string) []span {
	found := logins(text)
	for _, s := range runs(text, tokenBytes) {
		if word := strings.TrimRight(s.of(text), "."); isToken(word) {
			found = append(found, span{s.start, s.start + len(word)})
		} else if rest, isSet := strings.CutPrefix(text[s.end:], "="); isSet && namesCredential(word) {
			value := upTo(rest, " \t\r\n\"'`\\&;$()")
			if len(value) > 1 && !slices.Contains([]string{"true", "false", "%s"}, value) {
				found = append(found, span{s.end + 1, s.end + 1 + len(value)})
			}
		}
	}
	return found
}

func isToken(word string) bool {
	if len(word) < randomLength {
		return false
	}
	prefix := PublicPrefix(word)
	isKnown := prefix != "" || hasAny(otherPrefixes, word, strings.HasPrefix)
	return isKnown && isRandom(word[len(prefix):])
}

func logins(text string) (found []span) {
	for at := 0; ; {
		next := strings.Index(text[at:], "://")
		if next < 0 {
			return found
		}
		at += next + len("://")
		found = append(found, loginAt(text, at)...)
	}
}

// loginAt returns the password of the address at an offset, and its user if that is a token.
func loginAt(text string, start int) (found []span) {
	address, _, _ := strings.Cut(text[start:], "://")
	address = upTo(address, " \t\r\n\"")
	authority := upTo(address, "/")
	end := strings.LastIndexByte(authority, '@')
	// People leave a slash in a password unescaped, so a later @ counts unless a plausible host precedes the slash.
	_, port, _ := strings.Cut(authority, ":")
	if end < 0 && strings.Trim(port, digits) != "" || end >= 0 && !strings.Contains(authority[end:], ".") {
		end = strings.LastIndexByte(address, '@')
	}
	user, password, hasPassword := strings.Cut(address[:max(end, 0)], ":")
	// Redis's own client takes a lone word before the @ for the password.
	isRedis := hasAny("redis:// rediss://", text[:start], strings.HasSuffix)
	isSecret := len(user) >= 16 && isRandom(user) || isRedis && user != "" && !hasPassword
	if isSecret && !strings.Contains(user, "$") {
		found = append(found, span{start, start + len(user)})
	}
	if password != "" && (password[0] != '$' || !isReference(password)) {
		found = append(found, span{start + len(user) + 1, start + end})
	}
	return found
}
