package secret

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/contain/contain/internal/lib/mask"
)

// This file notes the credentials that a host issues, which the session may then send back. It is not enough that a
// reply contains a credential, since a host also repeats what it was sent and serves what anybody has stored there. So
// only the places count where a protocol issues credentials: a cookie, a redirect, a token endpoint and git LFS's batch
// reply.

const (
	// maxIssued is how many credentials are remembered for one secret.
	maxIssued = 1 << 14
	// maxIssuingBody bounds what is read of a request and of its reply.
	maxIssuingBody = 4 << 20
	lfsType        = "application/vnd.git-lfs+json"
)

var (
	// tokenEndpoints are the last components of the usual paths. A host may name another path as its realm.
	tokenEndpoints = namesIn("token tokens access_token access_tokens auth authenticate login")
	// issuedPrefixes mark short-lived tokens. With any other well-known prefix, a token is the key of some account.
	issuedPrefixes = []string{"", jwtPrefix, "ghs_", "ya29."}
)

// recentSet is a set of texts that forgets the least recently used. It keeps digests, since a text may be long.
type recentSet struct {
	digests *lru.Cache[[sha256.Size]byte, struct{}]
}

func newRecentSet() recentSet {
	digests, _ := lru.New[[sha256.Size]byte, struct{}](maxIssued) // it fails only for a size below one
	return recentSet{digests}
}

func (s recentSet) add(text string) { s.digests.Add(sha256.Sum256([]byte(text)), struct{}{}) }

func (s recentSet) has(text string) bool {
	_, isKept := s.digests.Get(sha256.Sum256([]byte(text)))
	return isKept
}

// Exchange is a request that has passed a gate, and whose reply may issue credentials.
type Exchange struct {
	gate    Gate
	request *http.Request
	// body is the request's. It is nil unless the reply's body may issue credentials.
	body *keptBody
}

// Watch must be called before a request's body is read.
func (g Gate) Watch(r *http.Request) *Exchange {
	x := &Exchange{gate: g, request: r}
	isRealm := slices.ContainsFunc(g.Secrets, func(s *Secret) bool { return s.realms.has(r.URL.Path) })
	if isRealm || tokenEndpoints(path.Base(r.URL.Path)) != "" || isLFSBatch(r) {
		x.body = &keptBody{ReadCloser: r.Body}
		if r.Body != nil {
			r.Body = x.body
		}
	}
	return x
}

func isLFSBatch(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/objects/batch")
}

// keptBody keeps the start of what is read. The host may reply while the transport is still reading.
type keptBody struct {
	io.ReadCloser
	mu   sync.Mutex
	text []byte
}

func (b *keptBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = append(b.text, p[:min(n, maxIssuingBody-len(b.text))]...)
	return n, err
}

func (b *keptBody) String() string {
	if b == nil {
		return ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.text)
}

var realmPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^Bearer .*?\brealm="(https://[^"]+)"`)
})

// Learn notes the credentials in a masked reply, and must run before the session has any of the reply. It removes each
// cookie that the gate would refuse, since a client that kept such a cookie would have all its later requests refused.
func (x *Exchange) Learn(reply *http.Response, swap *Swap) {
	for _, challenge := range reply.Header.Values("Www-Authenticate") {
		if found := realmPattern().FindStringSubmatch(challenge); found != nil {
			x.addRealm(found[1])
		}
	}
	if !swap.IsEmpty() || x.gate.AdmitsSignIn || !x.mayBeLogin() {
		x.noteIssued(reply)
	}
	if cookies := reply.Header["Set-Cookie"]; cookies != nil {
		reply.Header["Set-Cookie"] = slices.DeleteFunc(cookies, func(line string) bool {
			cookie, _, _ := strings.Cut(line, ";")
			return !x.gate.acceptsCookies(cookie)
		})
	}
}

// mayBeLogin reports whether a request that has no secret could have somebody's password in its body.
func (x *Exchange) mayBeLogin() bool {
	r, text := x.request, x.request.Header.Get("Authorization")
	return r.Body != nil && !isLFSBatch(r) && !x.gate.wasIssued(text) && !x.gate.wasIssued(lastWord(text))
}

func (x *Exchange) noteIssued(reply *http.Response) {
	r := x.request
	sent := sync.OnceValue(func() string {
		return fmt.Sprint(r.URL, unescape(r.URL.RequestURI()), r.Header, x.body, unescape(x.body.String()))
	})
	note := func(text, token string) {
		mayBeIssued := token != "" && slices.Contains(issuedPrefixes, mask.PublicPrefix(token))
		if mayBeIssued && !strings.Contains(sent(), token) {
			for _, s := range x.gate.Secrets {
				s.issued.add(text)
			}
		}
	}
	var found []string
	// A query or a body may tell the host where to redirect to.
	if r.URL.RawQuery == "" && r.Body == nil {
		found = valuesIn(reply.Header.Get("Location"))
	}
	if x.body != nil && reply.StatusCode/100 == 2 {
		found = append(found, tokensIn(reply)...)
	}
	for _, text := range found {
		note(text, lastWord(text))
	}
	for _, line := range reply.Header.Values("Set-Cookie") {
		cookie, _, _ := strings.Cut(line, ";")
		name, value := splitCookie(cookie)
		note(name+"="+value, value)
	}
}

func (x *Exchange) addRealm(address string) {
	if realm, err := url.Parse(address); err == nil {
		for _, s := range x.gate.Secrets {
			s.realms.add(realm.Path)
		}
	}
}

// valuesIn returns the values in a URL's query that could be credentials.
func valuesIn(address string) (values []string) {
	address, _, _ = strings.Cut(address, "#")
	_, query, _ := strings.Cut(address, "?")
	for name, value := range parameters(query) {
		if credentialParameters(name) != "" || vagueParameters(name) != "" {
			values = append(values, value)
		}
	}
	return values
}

// tokensIn returns the tokens in a reply's JSON, or the whole values of the headers that git LFS is told to send.
// It leaves the body as it was.
func tokensIn(reply *http.Response) (tokens []string) {
	kind, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	isStoredFile := reply.Header.Get("Last-Modified") != "" || reply.Header.Get("Content-Disposition") != ""
	if kind != "application/json" && kind != lfsType || isStoredFile {
		return nil
	}
	var body struct {
		Token       any `json:"token"`
		AccessToken any `json:"access_token"`
		Objects     []struct {
			Actions map[string]struct {
				Href   string            `json:"href"`
				Header map[string]string `json:"header"`
			} `json:"actions"`
		} `json:"objects"`
	}
	var read bytes.Buffer
	start := io.TeeReader(io.LimitReader(reply.Body, maxIssuingBody), &read)
	_ = json.NewDecoder(start).Decode(&body) // the client will meet any error too
	reply.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&read, reply.Body), reply.Body}
	for _, field := range []any{body.Token, body.AccessToken} {
		if token, isText := field.(string); isText {
			tokens = append(tokens, token)
		}
	}
	for _, object := range body.Objects {
		for _, action := range object.Actions {
			tokens = append(tokens, valuesIn(action.Href)...)
			for _, text := range action.Header {
				tokens = append(tokens, text)
			}
		}
	}
	return tokens
}
