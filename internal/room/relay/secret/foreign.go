package secret

import (
	"encoding/base64"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/contain/contain/internal/lib/mask"
)

// This file finds the credentials in a request that are not the user's. With such a credential, a session could put
// the user's data into somebody else's account at a host that the session may reach.

// otherHeaders carry credentials as authenticationHeaders do, but a placeholder in them is never swapped.
const otherHeaders = " X-Authorization X-Forwarded-Authorization Authentication X-Token Api-Token Auth-Token " +
	"Access-Token X-Amz-Security-Token Deploy-Token"

var (
	credentialHeaders    = namesIn(authenticationHeaders + otherHeaders)
	credentialParameters = namesIn(authenticationHeaders + otherHeaders + " oauth_token bearer_token id_token " +
		"refresh_token client_secret password subscription-key X-Amz-Credential AWSAccessKeyId X-Goog-Credential " +
		"GoogleAccessId")
	// vagueParameters name a credential no more often than a setting or a page.
	vagueParameters = namesIn("key token auth jwt")
	commonSchemes   = namesIn("Bearer Token Basic")
	// fillerPasswords go with a key that is sent as the user's name.
	fillerPasswords = []string{"x-oauth-basic", "api_token"}
)

// shortestKey is the length from which a value with no known prefix may be a key.
const shortestKey = 20

// Gate judges the requests that one session sends to one host.
type Gate struct {
	// Secrets are all the secrets of the host, and Swapped are the ones that the session may use.
	Secrets, Swapped []*Secret
	// Known are all the secrets. The placeholder of any secret is nobody's credential.
	Known []*Secret
	// AdmitsSignIn lets any credential pass in a header other than a cookie.
	AdmitsSignIn bool
}

// FindForeign says where a request has a credential that is neither a placeholder nor one that the host has issued.
// It returns "" if there is none. The text has nothing that the session chose.
func (g Gate) FindForeign(r *http.Request) (place string) {
	for name := range r.Trailer {
		if credentialHeaders(name) != "" || name == "Cookie" {
			return "a trailer" // its value would come after the body has gone
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		if place := g.findInHeader(name, r.Header[name]); place != "" {
			return place
		}
	}
	for name, value := range parameters(r.URL.RawQuery) {
		isNamed := credentialParameters(name) != "" || vagueParameters(name) != "" && g.couldBeKey(value)
		if (isNamed || g.isOfSameKind(value)) && !g.isHarmless(value) {
			return "the URL's query"
		}
	}
	return ""
}

func (g Gate) findInHeader(name string, values []string) (place string) {
	known := credentialHeaders(name)
	for _, text := range values {
		switch {
		case name == "Cookie":
			if !g.acceptsCookies(text) {
				return "a cookie"
			}
		case g.AdmitsSignIn:
		case known != "":
			if !g.acceptsAuthentication(name, text) {
				return "the header " + known
			}
		case name == "Sec-Websocket-Protocol":
			if !g.acceptsSubprotocols(strings.Join(values, ",")) {
				return "a WebSocket subprotocol"
			}
		default:
			if last := lastWord(text); g.isOfSameKind(last) && !g.isHarmless(last) {
				return "a header"
			}
		}
	}
	return ""
}

// namesIn returns a function that looks a name up in a list, and returns the list's spelling of it, or "". Servers
// differ on case and punctuation, so neither counts.
func namesIn(list string) func(name string) string {
	fold := func(name string) string {
		name, _, _ = strings.Cut(name, "[")
		return strings.Map(func(r rune) rune {
			if strings.ContainsRune("-_. $", r) {
				return -1
			}
			return unicode.ToLower(r)
		}, name)
	}
	entries := sync.OnceValue(func() map[string]string {
		byFold := map[string]string{}
		for entry := range strings.FieldsSeq(list) {
			byFold[fold(entry)] = entry
		}
		return byFold
	})
	return func(name string) string { return entries()[fold(name)] }
}

// parameters is more lenient than url.ParseQuery, which skips what some servers would take.
func parameters(query string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
			name, value, _ := strings.Cut(pair, "=")
			if !yield(unescape(name), unescape(value)) {
				return
			}
		}
	}
}

func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

func lastWord(text string) string { return text[strings.LastIndex(text, " ")+1:] }

func isPlaceholder(text string, secrets []*Secret) bool {
	return slices.ContainsFunc(secrets, func(s *Secret) bool { return s.Placeholder == text })
}

func (g Gate) wasIssued(text string) bool {
	return slices.ContainsFunc(g.Secrets, func(s *Secret) bool { return s.issued.has(text) })
}

func (g Gate) isHarmless(text string) bool {
	return text == "" || isPlaceholder(text, g.Known) || g.wasIssued(text)
}

// isOfSameKind reports whether a text starts as one of the host's secrets does, in a way that only keys do.
func (g Gate) isOfSameKind(text string) bool {
	prefix := mask.PublicPrefix(text)
	hasIt := func(s *Secret) bool { return mask.PublicPrefix(s.Placeholder) == prefix }
	return !slices.Contains(wordlikePrefixes, prefix) && slices.ContainsFunc(g.Secrets, hasIt)
}

func (g Gate) couldBeKey(text string) bool {
	text = strings.TrimSpace(text)
	isAsLong := func(s *Secret) bool { return len(text) >= min(len(s.Placeholder), shortestKey) }
	isFileName := strings.Contains(text, "/") && strings.Contains(text, ".")
	isToken := !isFileName && tokenLetters.hasAll(text)
	return mask.PublicPrefix(text) != "" || isToken && slices.ContainsFunc(g.Secrets, isAsLong)
}

// authentication parses a header's value. A scheme or a parameter's name may come before the one credential.
var authentication = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:([A-Za-z][A-Za-z-]{0,18}) +)?(?:(?i:token|key|api_?key)=)?"?([^ "]*)"?$`)
})

func (g Gate) acceptsAuthentication(name, text string) bool {
	isScheme := func(word string) bool { return commonSchemes(word) != "" }
	if g.isHarmless(text) || isScheme(text) {
		return true // a client whose variable is empty sends the scheme alone
	}
	parts := authentication().FindStringSubmatch(text)
	if parts == nil {
		return false
	}
	scheme, credential := parts[1], parts[2]
	if scheme != "" && !isScheme(scheme) && (name != "Authorization" || g.couldBeKey(scheme)) {
		return false
	} else if g.isHarmless(credential) {
		return true
	}
	if login, err := base64.StdEncoding.DecodeString(credential); err == nil && strings.EqualFold(scheme, "Basic") {
		return g.acceptsLogin(string(login), slices.Contains(strings.Fields(authenticationHeaders), name))
	}
	id, key, _ := strings.Cut(credential, ":")
	return isPlaceholder(id, g.Known) && isPlaceholder(key, g.Known)
}

// acceptsLogin judges the USER:PASSWORD of Basic authentication. Hosts read a key from either half.
func (g Gate) acceptsLogin(login string, isSwapped bool) bool {
	user, password, _ := strings.Cut(login, ":")
	// A placeholder is no secret, so a placeholder that is not swapped could be the password of anybody's account.
	isOwn := func(text string) bool { return isSwapped && isPlaceholder(text, g.Swapped) || g.wasIssued(text) }
	isLikeUser := func(s *Secret) bool {
		return len(user) == len(s.Placeholder) && len(user) >= shortestKey && tokenLetters.hasAll(user)
	}
	switch {
	case isOwn(login), g.isHarmless(user) && g.isHarmless(password):
		return true
	case isOwn(user):
		return len(password) < MinLength || slices.Contains(fillerPasswords, password)
	}
	return isOwn(password) && mask.PublicPrefix(user) == "" && !slices.ContainsFunc(g.Secrets, isLikeUser)
}

// acceptsCookies passes the cookies that the host has set, and the cookies that are too short to stand for a login.
func (g Gate) acceptsCookies(text string) bool {
	for cookie := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' }) {
		name, value := splitCookie(cookie)
		if len(value) >= MinLength && !isPlaceholder(value, g.Known) && !g.wasIssued(name+"="+value) {
			return false
		}
	}
	return true
}

func splitCookie(cookie string) (name, value string) {
	name, value, hasName := strings.Cut(cookie, "=")
	if !hasName {
		name, value = "", name
	}
	return strings.TrimSpace(name), strings.Trim(value, " \t\"")
}

// acceptsSubprotocols knows how browsers, which cannot set a header, pass a key: as "NAME.KEY", or as "NAME, KEY".
func (g Gate) acceptsSubprotocols(list string) bool {
	announcesKey := false
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		isKey, key := announcesKey || mask.PublicPrefix(item) != "", item
		announcesKey = false
		if at := keyLabel().FindStringIndex(item); at != nil && !isKey {
			key = item[at[1]:]
			isKey, announcesKey = true, key == ""
		}
		if isKey && !g.isHarmless(key) {
			return false
		}
	}
	return true
}

var keyLabel = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(key|token|bearer|authorization)(\.|$)`)
})
