package secret

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// Two keys of somebody else's. Only the first has a well-known prefix.
	theirs, theirsPlain = "sk-ant-api03-SomebodyElses0123456789AbCdEfGh", "0123456789SomebodyElsesKey"
	issuedToken         = "TokenThatTheHostHasMade"
)

// newGate is for a host with two secrets. A third is for another host.
func newGate(t *testing.T) Gate {
	var all []*Secret
	for i, text := range []string{value, "Zq8x7Lw0Vn3Rt5Yb9Kc2Md4Pf6", "ghp_Zq8x7Lw0Vn3Rt5Yb9Kc2"} {
		s, err := Load(t.Context(), Source{Name: fmt.Sprint("KEY", i), Value: text})
		require.NoError(t, err)
		all = append(all, s)
	}
	return Gate{Secrets: all[:2], Swapped: all[:2], Known: all}
}

// requestOf takes a path or "METHOD PATH BODY", and then headers, each on a line. It fills in the names in capitals,
// and encodes what is in <>.
func requestOf(g Gate, text string) *http.Request {
	text = strings.NewReplacer(
		"OURS", g.Known[0].Placeholder, "SECOND", g.Known[1].Placeholder, "ELSEWHERE", g.Known[2].Placeholder,
		"THEIRS", theirs, "PLAIN", theirsPlain, "ISSUED", issuedToken).Replace(text)
	if before, rest, found := strings.Cut(text, "<"); found {
		login, after, _ := strings.Cut(rest, ">")
		text = before + base64.StdEncoding.EncodeToString([]byte(login)) + after
	}
	lines := strings.Split(text, "\n")
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	target := lines[0]
	if r.Body = nil; !strings.HasPrefix(target, "/") {
		words := strings.SplitN(target, " ", 3)
		r.Method, target, r.Body = words[0], words[1], io.NopCloser(strings.NewReader(words[2]))
	}
	r.URL.Path, r.URL.RawQuery, _ = strings.Cut(target, "?")
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func TestGateFindsForeignCredentials(t *testing.T) {
	g := newGate(t)
	foreign := []string{
		"/?key=THEIRS", "/?key=PLAIN", "/?access_token=short", "/?a=%zz;Access%5Ftoken[]=x", "/?key=OURS&key=PLAIN",
		"/?apiKey=x", "/?private_token=x", "/?any=THEIRS",
		"/?token=OURSx", "/?X-Amz-Credential=x", "/\nX_Api_Key: x", "/\nX-Unheard-Of: Bearer THEIRS",
		"/\nX-Api-Key: OURS\nAuthorization: Bearer PLAIN",
		"/\nCookie: session=PLAIN", "/\nCookie: a=OURS; b=\"PLAIN\"", "/\nCookie: a=b\nCookie: PLAIN",
		"/\nX-Api-Key: short OURS",
		"/\nSec-WebSocket-Protocol: realtime, openai-insecure-api-key.PLAIN",
		"/\nSec-WebSocket-Protocol: token\nSec-WebSocket-Protocol: x", "/\nSec-WebSocket-Protocol: THEIRS",
		"/\nX-Token: Basic <name:OURS>",
	}
	for name := range strings.FieldsSeq(authenticationHeaders + otherHeaders) {
		for _, text := range []string{
			"x", "THEIRS", "Bearer PLAIN", "OURS\n" + name + ": PLAIN", "PLAIN\n" + name + ": OURS", "OURSx", "xOURS",
			"PLAIN OURS", "PLAIN,OURS", "Bearer PLAIN OURS",
			"Bearer PLAIN, Bearer OURS", "Bearer OURS\tPLAIN", "Bearer PLAIN:OURS", "Token PLAIN=OURS",
			"Bearer " + value,
			"Basic <name:PLAIN>", "basic <PLAIN:>", "Basic <THEIRS:OURS>", "Basic <PLAIN:OURS>", "Basic <OURS:PLAIN>",
			"Basic <name:OURSx>", "Basic <name:ELSEWHERE>", "Basic <name:x>",
		} {
			foreign = append(foreign, "/\n"+name+": "+text)
		}
	}
	for _, text := range foreign {
		place := g.FindForeign(requestOf(g, text))
		assert.NotEmpty(t, place, text)
		assert.NotContains(t, place, "Somebody")
	}
}

func TestGatePassesOrdinaryRequests(t *testing.T) {
	g := newGate(t)
	for _, text := range []string{
		"/", "/?key=photos/2024/summer/img_0001.jpg",
		"/?key=colour&token=2&page_token=PLAIN&key=com.example:a-long-name-of-a-project", "/?key=OURS&access_token=",
		"/\nIdempotency-Key: PLAIN\nSec-WebSocket-Key: PLAIN",
		"/\nX-Api-Key: OURS\nAuthorization: Bearer SECOND", "/\nX-Api-Key: OURS\nX-Api-Key: OURS",
		"/\nX-Api-Key: \nAuthorization: Bearer", "/\nX-Api-Key: ELSEWHERE",
		"/\nAuthorization: OURS", "/\nAuthorization: token OURS", "/\nAuthorization: DeepL-Auth-Key OURS",
		"/\nAuthorization: Token token=\"OURS\"", "/\nAuthorization: key=OURS",
		"/\nAuthorization: sso-key OURS:SECOND", "/\nAuthorization: Basic OURS",
		"/\nAuthorization: Basic <x-access-token:OURS>", "/\nAuthorization: Basic <me@example.test:OURS>",
		"/\nAuthorization: Basic <OURS:>", "/\nAuthorization: Basic <OURS:x-oauth-basic>",
		"/\nAuthorization: Basic <SECOND:OURS>", "/\nAuthorization: Basic <:>",
		"/\nCookie: theme=dark; key=OURS", "/\nSec-WebSocket-Protocol: graphql-transport-ws, v4.channel.k8s.io",
		"/\nSec-WebSocket-Protocol: token, OURS, chat",
	} {
		assert.Empty(t, g.FindForeign(requestOf(g, text)), text)
	}
}

func TestGateOfAnAgentAndOfItsPrograms(t *testing.T) {
	agent := newGate(t)
	programs := Gate{Secrets: agent.Secrets, Known: agent.Known}
	agent.AdmitsSignIn = true
	for text, want := range map[string][2]bool{
		"/\nAuthorization: Bearer PLAIN": {true, false}, "/\nX-Api-Key: THEIRS": {true, false},
		"/\nAuthorization: Basic <name:OURS>": {true, false},
		"/?key=THEIRS":                        {false, false}, "/\nCookie: a=PLAIN": {false, false}, "/": {true, true},
	} {
		r := requestOf(agent, text)
		assert.Equal(t, want, [2]bool{agent.FindForeign(r) == "", programs.FindForeign(r) == ""}, text)
	}
}

// converse has the host answer a request with some headers and a body, and returns the headers that the session gets.
func converse(t *testing.T, g Gate, request, headers, body string) http.Header {
	r := requestOf(g, request)
	require.Empty(t, g.FindForeign(r))
	x, swap := g.Watch(r), Put(t.Context(), r.Header.Clone(), g.Swapped)
	if r.Body != nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
	header := requestOf(g, "/\n"+headers).Header
	reply := &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader(body))}
	x.Learn(reply, swap)
	got, _ := io.ReadAll(reply.Body)
	require.Equal(t, body, string(got))
	return reply.Header
}

func TestGatePassesOnlyWhatTheHostHasIssued(t *testing.T) {
	const (
		asJSON        = "Content-Type: application/json; charset=utf-8"
		login, bearer = "\nAuthorization: Basic <me:OURS>", "/\nAuthorization: Bearer ISSUED"
		token         = `{"token":"` + issuedToken + `"}` + "\n"
		batch         = `{"objects":[{"actions":{"upload":{"href":"https://h/o?access_token=InTheAddress",` +
			`"header":{"Authorization":"RemoteAuth ` + issuedToken + `"}}}}]}`
	)
	for name, c := range map[string]struct {
		request, headers, body, next string
		passes                       bool
	}{
		"a registry":        {"/token?scope=push" + login, asJSON, token, bearer, true},
		"an anonymous pull": {"/v2/auth", asJSON, token, bearer, true},
		"OAuth": {
			"POST /oauth/token grant_type=client_credentials" + login, asJSON,
			`{"token":1,"access_token":"` + issuedToken + `"}`, bearer, true,
		},
		"git LFS": {
			"POST /a.git/info/lfs/objects/batch {}" + login, "Content-Type: " + lfsType, batch,
			"/\nAuthorization: RemoteAuth ISSUED", true,
		},
		"git LFS's address": {
			"POST /objects/batch {}", "Content-Type: " + lfsType, batch, "/o?access_token=InTheAddress", true,
		},
		"a cookie":             {"/", "Set-Cookie: id=ISSUED; Secure", "", "/\nCookie: id=ISSUED", true},
		"a redirect":           {"/archive" + login, "Location: /get?token=ISSUED", "", "/get?token=ISSUED", true},
		"a cookie's value":     {"/", "Set-Cookie: language=ISSUED", "", "/\nCookie: id=ISSUED", false},
		"any other reply":      {"/files/1" + login, asJSON, token, bearer, false},
		"a file called token":  {"/raw/token" + login, "Content-Type: text/plain", token, bearer, false},
		"a stored file":        {"/bucket/token" + login, asJSON + "\nLast-Modified: today", token, bearer, false},
		"an echo of the query": {"/token?a=%54" + issuedToken[1:] + login, asJSON, token, bearer, false},
		"an echo of the body":  {"POST /token a=ISSUED" + login, asJSON, token, bearer, false},
		"an echo of a header":  {"/token\nX-Note: ISSUED", asJSON, token, bearer, false},
		"an open redirect":     {"/go?to=elsewhere", "Location: /get?token=ISSUED", "", "/get?token=ISSUED", false},
		"an account's key": {
			"/token" + login, asJSON, `{"token":"` + theirs + `"}`, "/\nX-Api-Key: THEIRS", false,
		},
		"somebody else's password": {"POST /login password=x", asJSON, token, bearer, false},
	} {
		g := newGate(t)
		require.NotEmpty(t, g.FindForeign(requestOf(g, c.next)), name)
		converse(t, g, c.request, c.headers, c.body)
		assert.Equal(t, c.passes, g.FindForeign(requestOf(g, c.next)) == "", name)
		another := Gate{Secrets: g.Known[2:], Known: g.Known}
		assert.NotEmpty(t, another.FindForeign(requestOf(g, c.next)), name)
	}

	g := newGate(t)
	converse(t, g, "/v2/", `WWW-Authenticate: Bearer service="a",realm="https://h/unusual"`, "")
	converse(t, g, "/unusual"+login, asJSON, token)
	assert.Empty(t, g.FindForeign(requestOf(g, bearer)))
	header := converse(t, g, "POST /login password=x", "Set-Cookie: id=PLAIN\nSet-Cookie: theme=dark", "")
	assert.Equal(t, []string{"theme=dark"}, header["Set-Cookie"])
}

func TestIssuedCredentialsThatAreInUseAreKept(t *testing.T) {
	s := newRecentSet()
	s.add("in use")
	s.add("idle")
	for i := range 2 * maxIssued {
		if s.add(fmt.Sprint(i)); i%1000 == 0 {
			require.True(t, s.has("in use"))
		}
	}
	assert.False(t, s.has("idle"))
	assert.LessOrEqual(t, s.digests.Len(), maxIssued)
}
