package relay

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestToolsTrustTheRelayWithNoSetUp(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	for name, script := range map[string]string{
		"curl": `curl -sS -u "me:$KEY" $1`,
		"node": `node -e 'fetch(process.argv[1], {headers: {"x-api-key": ` +
			`process.env.KEY}}).then(r => r.text()).then(t => console.log(t.trim()))' $1`,
		"python3": `/usr/bin/python3 -c 'import os, ssl, sys, urllib.request as u; c = ssl.create_default_context(); ` +
			`c.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request(sys.argv[1], headers={"x-api-key": os.environ["KEY"]}), ` +
			`context=c).read().decode(), end="")' $1`,
		"requests": `/usr/bin/python3 -c 'import os, sys, requests; ` +
			`print(requests.get(sys.argv[1], auth=("me", os.environ["KEY"])).text, end="")' $1`,
		"java": `echo 'class C { public static void main(String[] a) throws Exception { var c = new ` +
			`java.net.URL(a[0]).openConnection();
c.setRequestProperty("x-api-key", System.getenv("KEY")); c.getInputStream().transferTo(System.out); } }' >C.java && ` +
			`java -XX:TieredStopAtLevel=1 C.java $1`,
		"go": `GO_CLIENT=$1 "$2"`,
	} {
		t.Run(name, func(t *testing.T) {
			a := newCompany(t).newAPI("", checkKey)
			a.f.NeedTools("curl", "node", "java")
			a.f.Need(a.f.Outside().Run("/usr/bin/python3", "-c", "import requests").Status == 0, "Python's requests")
			a.withSecret(RO(self)).Sh(script, "https://"+a.host, self).Prints("right key\n")
			assert.NotEqual(t, "right key\n", a.launching(MayConnect(a.host), RO(self), "-e", "KEY").
				Sh(script, "https://"+a.host, self).Stdout, "it verifies nothing")
		})
	}
}

func TestToolsGitPushesWithASecret(t *testing.T) {
	c := newCompany(t)
	f := c.f
	f.NeedTools("git")
	f.Outside().Sh(`git init -q --bare "$1/app.git" && git init -q -b main && `+
		`head -c 3000000 /dev/urandom >big && git add big &&
		git -c user.name=me -c user.email=me@example.test commit -qm first`, f.Decoy).Succeeds()
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + f.Decoy, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"},
	}
	a := c.newAPI("", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != realKey {
			checkKey(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body) // CGI takes no chunks
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	})
	const push = `git -c credential.helper='!f() { echo username=me; echo password=$KEY; }; ` +
		`f' push -q https://$1/app.git main`
	assert.NotZero(t, a.withSecret("-P").Sh("KEY=wrong; "+push, a.host).Status)
	a.withSecret("-P").Sh(push, a.host).Succeeds()
	f.Outside().Sh(`git -C "$1/app.git" log --format=%s main`, f.Decoy).Prints("first\n")
}

// beGoClient is what the test binary runs when it acts as a Go program with the default HTTP client.
func beGoClient(url string) {
	reply, err := http.Get(strings.Replace(url, "//", "//me:"+os.Getenv("KEY")+"@", 1))
	if err == nil {
		defer reply.Body.Close()
		_, _ = io.Copy(os.Stdout, reply.Body)
	}
}

func TestToolsApplicationReachesItsHostWithTheKeyInItsMaskedFile(t *testing.T) {
	c := newCompany(t)
	a, other := c.newAPI("", checkKey), c.newAPI("", checkKey)
	a.f.NeedTools("curl")
	a.f.Write(".env", "PORT=80\nSTRIPE_KEY="+realKey+"\n")
	defer a.f.ExpectUnchanged(".env")()
	const application = `unset STRIPE_KEY; . ./.env; cat .env; env; curl -sS -H "x-api-key: $STRIPE_KEY" "https://$1"`
	run := func(host string, flags ...string) Result {
		r := a.f.AsProject(flags...).Env("SSL_CERT_FILE="+c.caFile).Sh(application, host)
		assert.NotContains(t, r.Stdout+r.Stderr, realKey)
		return r
	}
	secret := "--secret=STRIPE_KEY=" + a.host
	run(a.host, secret).Answers("right key")
	run(other.host, secret, MayConnect(other.host)).Answers("wrong key")
	r := run(a.host, MayConnect(a.host), RO(c.caFile), "-e", "SSL_CERT_FILE").Answers("wrong key")
	assert.Contains(t, r.Stderr, "read placeholders for STRIPE_KEY in .env; --secret NAME=HOST")
}
