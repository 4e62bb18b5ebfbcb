package relay

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/mask"
	. "github.com/contain/contain/internal/test/e2e/harness"
)

func newCompany(t *testing.T) *company {
	return companyOn(NetFixture{Fixture: NewFixture(t), KeepsCopies: ImitatedHost == "docker"})
}

func TestSecretIsSwappedOnlyInAuthenticationHeaders(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		var bodies sync.Map
		a := companyOn(f).newAPI("", func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies.Store(r.URL.Path, string(body))
			checkKey(w, r)
		})
		in := startInsider(a.withSecret("--loopback"), a.host)
		key, base := in.env["KEY"], "https://"+a.host
		assert.Regexp(t, `^sk-ant-api03-\w{34}$`, key)
		assert.NotEqual(t, realKey, key)

		assert.Equal(t, "200 right key", in.get(base, "X-Api-Key", key))
		assert.Equal(t, "200 right key", in.get(base, "Authorization", "Bearer "+key))
		assert.Equal(t, "200 right key",
			in.get(base, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+key))))
		assert.Equal(t, "401 wrong key", in.get(base))
		assert.Equal(t, "401 wrong key",
			textOf(t, in.do("POST", base+"/post?k="+key+";b", strings.NewReader(key), "X-Note", key, "Cookie", key)))
		last := a.seen()[4]
		body, _ := bodies.Load("/post")
		assert.Equal(t, []any{"k=" + key + ";b", key, key, key},
			[]any{last.URL.RawQuery, last.Header.Get("X-Note"), last.Header.Get("Cookie"), body})

		r := in.Wait().Succeeds()
		assert.Equal(t, "relay", lastConnect(r).Enforcement.Route)
		assert.NotContains(t, r.Stdout+r.Stderr+f.Read(in.Log), realKey[13:])
		assert.Empty(t, f.Leftovers(r))
	})
}

const foreignKey = "sk-ant-api03-SomebodyElses0123456789AbCdEfGhIjK"

func TestSecretsHostTakesNoOtherCredential(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		trailers := make(chan http.Header, 2)
		a := companyOn(f).newAPI("", func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodPut {
				trailers <- r.Trailer
			}
			checkKey(w, r)
		})
		in := startInsider(a.withSecret("--loopback"), a.host)
		key, base := in.env["KEY"], "https://"+a.host
		upload := func(announced string) string {
			request, err := http.NewRequestWithContext(in.Deadline, http.MethodPut, base,
				io.MultiReader(strings.NewReader("the project")))
			require.NoError(t, err)
			request.Header.Set("X-Api-Key", key)
			request.Trailer = http.Header{announced: {foreignKey}}
			// Each has its own connection. Go's HTTP/2 server drops one on which a trailer arrives after the refusal.
			transport := in.transport.Clone()
			transport.TLSNextProto = nil
			defer transport.CloseIdleConnections()
			reply, err := transport.RoundTrip(request)
			require.NoError(t, err)
			defer reply.Body.Close()
			return textOf(t, reply)
		}
		for _, version := range []int{1, 2} {
			in.transport = in.transport.Clone()
			in.transport.ForceAttemptHTTP2, in.transport.TLSNextProto = version == 2, nil
			const refusal = "403 contain: the relay refused a request: " +
				"%s has a credential other than the placeholder of KEY"
			assert.Equal(t, fmt.Sprintf(refusal, "the header X-Api-Key"),
				textOf(t, in.do("POST", base, strings.NewReader("the project"), "X-Api-Key", foreignKey)))
			assert.Equal(t, fmt.Sprintf(refusal, "the URL's query"), in.get(base+"/?key="+foreignKey, "X-Api-Key", key))
			assert.Equal(t, fmt.Sprintf(refusal, "the header Authorization"),
				in.get(base, "Authorization", "Bearer "+foreignKey, "Connection", "Upgrade", "Upgrade", "websocket"))
			assert.Equal(t, fmt.Sprintf(refusal, "a trailer"), upload("X-Auth-Token"))
			assert.Len(t, a.seen(), version-1)
			assert.Equal(t, "200 right key", upload("X-Checksum"))
			assert.Empty(t, (<-trailers).Get("X-Checksum"), "a trailer's value was sent on")
		}
		r := in.Wait().Succeeds()
		assert.Contains(t, r.Stderr, "4 operations blocked")
		assert.Regexp(t, `connect +`+a.host+` .*the header X-Api-Key has a credential other than`, r.Stderr)
		assert.NotContains(t, r.Stderr+f.Read(in.Log), foreignKey[13:])
	})
}

func TestSecretsHostTakesTheTokensThatItHasIssued(t *testing.T) {
	const token = "DecoyTokenOfTheRegistry"
	a := newCompany(t).newAPI("", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); r.URL.Path == "/token" && password == realKey {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"token":%q}`, token)
		}
	})
	in := startInsider(a.withSecret("--loopback"), a.host)
	base, login := "https://"+a.host, base64.StdEncoding.EncodeToString([]byte("me:"+in.env["KEY"]))
	assert.Contains(t, in.get(base+"/v2/", "Authorization", "Bearer "+token), "403 contain:")
	assert.Equal(t, `200 {"token":"`+token+`"}`, in.get(base+"/token?scope=push", "Authorization", "Basic "+login))
	assert.Equal(t, "200 ", in.get(base+"/v2/", "Authorization", "Bearer "+token))
}

func TestToolsOnlyAnAgentItselfMaySendItsSignIn(t *testing.T) {
	a := newCompany(t).newAPI("", checkKey)
	f := a.f
	f.NeedTools("curl")
	const ask = `curl -sH "Authorization: Bearer DecoySignIn" $1`
	agent := f.WriteProgram(f.Root+"/bin/claude", "#!/bin/sh\nfor last; do :; done; set -- $last; "+ask+"; exec "+ask)
	env := []string{
		"ANTHROPIC_API_KEY=" + realKey, "KEY=" + realKey, "ANTHROPIC_BASE_URL=https://" + a.host,
		"SSL_CERT_FILE=" + a.caFile,
	}
	const refused, sent = "contain: the relay refused a request: " +
		"the header Authorization has a credential.*\n", "wrong key\n"
	for _, flags := range [][]string{
		{MayConnect(a.host)}, {MayConnect(a.host), "--secret=ANTHROPIC_API_KEY=" + a.host},
	} {
		r := f.AsProject(flags...).Env(env...).Run(agent, "https://"+a.host)
		assert.Regexp(t, "^"+refused+sent+"$", r.Stdout, "%v", r)
		assert.Contains(t, r.Stderr, "takes only ANTHROPIC_API_KEY, which this program does not get")
	}
	assert.Len(t, a.seen(), 2)

	// Neither an agent's name nor its variable is enough, and an agent has no sign-in at the host of another secret.
	second := a.newAPI("", checkKey)
	assert.Regexp(t, "^"+refused+refused+"$", a.launching("--secret=ANTHROPIC_API_KEY="+a.host, ExecFull).Env(env...).
		Run(agent, "https://"+a.host).Stdout)
	assert.Regexp(t, "^"+refused+refused+"$", f.AsProject("--secret=KEY="+second.host).Env(env...).
		Run(agent, "https://"+second.host).Stdout)
	assert.Len(t, append(a.seen(), second.seen()...), 2)
}

func TestSecretGoesToNoOtherName(t *testing.T) {
	c := newCompany(t)
	other := c.newAPI("", checkKey)
	a := c.newAPI("", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "https://"+other.host, http.StatusFound)
	})
	flags := []string{"--loopback", MayConnect(other.host)}
	in := startInsider(a.withSecret(flags...), a.host)
	auth := []string{"X-Api-Key", in.env["KEY"]}
	assert.Contains(t, in.get("https://"+a.host, append(auth, "Host", "other.example.test")...), "421 contain:")
	assert.Contains(t, textOf(t, in.do("TRACE", "https://"+a.host, nil, auth...)), "405 contain:")
	_, err := (&http.Client{Transport: in.transport}).Get(
		"https://other.example.test/") //nolint:bodyclose,noctx // there is no reply
	require.ErrorContains(t, err, "tls:")
	assert.Empty(t, a.seen())
	assert.Contains(t, in.get("https://"+a.host, auth...), "302 ")
	assert.Empty(t, other.seen(), "the redirect was followed")

	// A host with no secret has its own certificate, and gets the placeholder.
	in = startInsider(a.withSecret(flags...), other.host)
	reply := in.do("GET", "https://"+other.host, nil, auth...)
	assert.Equal(t, "401 wrong key", textOf(t, reply))
	assert.Equal(t, c.certificate.Certificate[0], reply.TLS.PeerCertificates[0].Raw)
	assert.Empty(t, lastConnect(in.Wait()).Enforcement.Route)
}

func TestSecretIsNotSentToAnUnverifiedHost(t *testing.T) {
	a := newCompany(t).newAPI("", checkKey)
	in := startInsider(a.withSecret("--loopback").Env("SSL_CERT_FILE="), a.host)
	assert.Contains(t, in.get("https://"+a.host, "X-Api-Key", in.env["KEY"]),
		"502 contain: its certificate is signed by an unknown authority")
	assert.Empty(t, a.seen())
	in.Wait()
	assert.Contains(t, a.f.Read(in.Log), "name that one's file in SSL_CERT_FILE")

	assert.Contains(t, a.withSecret().Env("PIP_CERT="+a.f.Write("ca.pem", "")).Probe("env").Stderr,
		"the command can change for the next run")
	in = startInsider(a.withSecret("--loopback").Env("SSL_CERT_FILE=", "NODE_EXTRA_CA_CERTS="+a.caFile), a.host)
	assert.Equal(t, "200 right key", in.get("https://"+a.host, "X-Api-Key", in.env["KEY"]))
}

func TestSecretThatIsEchoedIsMasked(t *testing.T) {
	a := newCompany(t).newAPI("", func(w http.ResponseWriter, r *http.Request) {
		said := r.Header.Get("Authorization")
		w.Header().Set("X-Early", said)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "X-Late")
		defer w.Header().Set("X-Late", said)
		packers := map[string]io.WriteCloser{"/gzip": gzip.NewWriter(w), "/deflate": zlib.NewWriter(w)}
		if packed := packers[r.URL.Path]; packed != nil {
			w.Header().Set("Content-Encoding", r.URL.Path[1:])
			defer packed.Close()
			fmt.Fprint(packed, said)
			return
		}
		fmt.Fprint(w, said[:30])
		w.(http.Flusher).Flush()
		time.Sleep(20 * time.Millisecond) // so that the relay gets two pieces
		fmt.Fprint(w, said[30:])
	})
	in := startInsider(a.withSecret("--loopback"), a.host)
	for _, sent := range []string{
		"Bearer " + in.env["KEY"], "Basic " + base64.StdEncoding.EncodeToString([]byte(in.env["KEY"]+":")),
	} {
		for _, path := range []string{"/", "/gzip"} {
			reply := in.do("GET", "https://"+a.host+path, nil, "Authorization", sent)
			assert.Equal(t, []string{"200 " + sent, sent, sent},
				[]string{textOf(t, reply), reply.Header.Get("X-Early"), reply.Trailer.Get("X-Late")})
		}
		assert.Regexp(t, "^502 .*could not be masked", in.get("https://"+a.host+"/deflate", "Authorization", sent))
	}
	assert.Equal(t, "Bearer "+realKey, a.seen()[0].Header.Get("Authorization"))
}

// Each side waits for the other's line before it writes the next, so any buffering would hang.
func TestSecretHostsStreamBothWays(t *testing.T) {
	a := newCompany(t).newAPI("", func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		from, to, flush := io.Reader(r.Body), io.Writer(w), control.Flush
		if r.Header.Get("Upgrade") == "websocket" {
			conn, buffered, _ := control.Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			from, to, flush = buffered, conn, func() error { return nil }
		} else {
			w.Header().Set("Content-Type", "text/event-stream")
		}
		for lines := bufio.NewScanner(from); flush() == nil && lines.Scan(); {
			fmt.Fprintln(to, len(lines.Bytes()), r.Header.Get("X-Api-Key"))
		}
	})
	in := startInsider(a.withSecret("--loopback"), a.host)
	converse := func(to io.Writer, from io.Reader) {
		for replies, size := bufio.NewReader(from), 1; size < 64<<10; size *= 8 {
			fmt.Fprintln(to, strings.Repeat("x", size))
			line, err := replies.ReadString('\n')
			require.NoError(t, err)
			assert.Equal(t, fmt.Sprintln(size, in.env["KEY"]), line)
		}
	}
	socket := in.do("GET", "https://"+a.host, nil, "X-Api-Key", in.env["KEY"], "Connection", "Upgrade",
		"Upgrade", "websocket")
	require.Equal(t, http.StatusSwitchingProtocols, socket.StatusCode)
	converse(socket.Body.(io.Writer), socket.Body)
	for _, version := range []int{1, 2} {
		in.transport = in.transport.Clone()
		in.transport.ForceAttemptHTTP2, in.transport.TLSNextProto = version == 2, nil
		body, upload := io.Pipe()
		reply := in.do("POST", "https://"+a.host, body, "X-Api-Key", in.env["KEY"])
		assert.Equal(t, version, reply.ProtoMajor)
		converse(upload, reply.Body)
		upload.Close()
	}
	for _, r := range a.seen() {
		assert.Equal(t, realKey, r.Header.Get("X-Api-Key"))
	}
}

func TestSecretFromACommandIsRenewedWhenItIsRefused(t *testing.T) {
	a := newCompany(t).newAPI("", checkKey)
	f := a.f
	vault, runs := f.Write(f.Decoy+"/vault", "sk-ant-api03-ExpiredKey0123456789\n"), f.Decoy+"/runs"
	in := startInsider(a.withSecret("--loopback", "--secret-from=KEY=command:pwd >>"+runs+"; cat "+vault).Env("KEY="),
		a.host)
	f.Write(vault, realKey+"\n")
	for range 2 {
		assert.Equal(t, "200 right key",
			textOf(t, in.do("POST", "https://"+a.host, strings.NewReader("body"), "X-Api-Key", in.env["KEY"])))
	}
	assert.Equal(t, "/\n/\n", f.Read(runs))

	in = startInsider(a.withSecret("--loopback", "--secret-from=KEY=file:"+vault).Env("KEY="), a.host)
	assert.Equal(t, "200 right key", in.get("https://"+a.host, "X-Api-Key", in.env["KEY"]))
}

func TestSecretFromTheProjectsEnvFile(t *testing.T) {
	a := newCompany(t).newAPI("", checkKey)
	a.f.Write(".env", "PORT=80\nKEY='"+realKey+"'\n")
	r := a.withSecret("--loopback").Env("KEY=").Probe("env").Exits(125)
	assert.Contains(t, r.Stderr, ".env, which the command could read; add -p guard")
	assert.NotContains(t, r.Stderr, realKey)

	in := startInsider(a.withSecret("--loopback", "-p", "guard").Env("KEY="), a.host)
	masked, _ := mask.Apply(mask.FormatOf(".env"), a.f.Read(".env"))
	assert.Equal(t, "PORT=80\nKEY='"+in.env["KEY"]+"'\n", masked)
	assert.Equal(t, "200 right key", in.get("https://"+a.host, "X-Api-Key", in.env["KEY"]))
}

func TestSecretThatCouldNotBeKeptIsRefused(t *testing.T) {
	c := newCompany(t)
	f, secret := c.f, "--secret=KEY=api.example.test"
	f.Write("key", realKey)
	f.Symlink(f.Write(f.Decoy+"/key", realKey), "link")
	f.WriteProgram("bin/get-key", "#!/bin/sh\necho "+realKey)
	for flags, message := range map[string]string{
		"--secret=UNSET=a.test":                                          "the variable is not set",
		"--secret=KEY":                                                   "VAR=HOST",
		"--secret=KEY=" + realKey:                                        "and not its value",
		"--secret=KEY=*.example.test":                                    "named in full",
		"--secret-from=KEY=file:key":                                     "add --secret KEY=HOST",
		secret + " --secret-from=KEY=key":                                "VAR=file:PATH or",
		secret + " --secret-from=KEY=file:key":                           "could read or replace",
		secret + " --secret-from=KEY=file:link":                          "could read or replace",
		secret + " --secret-from=KEY=file:/absent":                       "no such file",
		secret + " --secret-from=KEY=command:./bin/get-key":              "in full",
		secret + " --secret-from=KEY=command:~/Projects/app/bin/get-key": "the session could change",
		secret + " --secret-from=KEY=command:get-key":                    "not found",
		secret + " --kernel-only":                                        "need the authorizer",
	} {
		r := c.launching(strings.Fields(flags)...).Env("PATH="+f.Path("bin")+":"+SystemPath).
			Probe("create", "ran", "").Exits(125)
		assert.Contains(t, r.Stderr, message, flags)
		assert.NotContains(t, r.Stderr, realKey)
	}
	spaced := f.WriteProgram("my tools/get key", "#!/bin/sh\necho "+realKey)
	f.Symlink(spaced, f.Decoy+"/linked")
	for _, line := range []string{
		"'" + spaced + "'", `sh -c '"/` + spaced + `"|cat'`, "linked", "cat ~/Proj*/app/key",
		`sh "$HOME"/Projects/app/key`,
	} {
		r := c.launching(secret, "--secret-from=KEY=command:"+line).Env("PATH="+f.Decoy+":"+SystemPath).
			Probe("create", "ran", "").Exits(125)
		assert.Contains(t, r.Stderr, "the session could change", line)
	}
	r := c.launching(secret).Probe("create", "ran", realKey).Exits(125)
	assert.Contains(t, r.Stderr, "the command line holds the value")
	assert.Empty(t, r.Records)
	assert.NoFileExists(t, f.Path("ran"))

	c.launching(secret, "--secret-from=KEY=file:key", "--hide=key").Probe("read", "key").Answers("ENOENT")
	r = c.launching(secret, "-e", "*").Env("COPY=https://me:" + realKey + "@a.test").Probe("env").Succeeds()
	assert.Contains(t, r.Stdout, `"COPY":"https://me:sk-ant-api03-placeholder`)
	assert.NotContains(t, r.Stdout, realKey)
}

func TestToolsCannotReadASecretFromTheRelayOrItsSupervisor(t *testing.T) {
	a := newCompany(t).newAPI("", checkKey)
	a.f.NeedTools("cat", "env")
	script := `echo started; read pids; for p in $pids; do p=/proc/$p; cat $p/environ $p/cmdline; done; ` +
		`cat "${SSL_CERT_FILE%/*}"/*; env`
	for _, mode := range []string{"--fast", "--report"} {
		p := a.withSecret(mode).Start("sh", "-c", script).Await("started")
		relay := relayPID(p.PID())
		require.Contains(t, a.f.Read(fmt.Sprintf("/proc/%d/environ", relay)), realKey)
		fmt.Fprintln(p.Stdin, p.PID(), relay)
		r := p.Wait()
		assert.False(t, ProcessExists(relay))
		assert.Contains(t, r.Stdout, "KEY=sk-ant-api03-placeholder")
		assert.False(t, strings.Contains(r.Stdout, realKey+"\x00") || strings.Contains(r.Stdout, "PRIVATE KEY-----"),
			mode)
	}
}

func TestSecretInChildSessions(t *testing.T) {
	a := newCompany(t).newAPI("", checkKey)
	parent := a.withSecret("--loopback")
	for _, flags := range [][]string{{"--secret=KEY=" + a.host}, {"-e", "KEY", MayConnect(a.host)}} {
		in := startInsider(parent.Nest(append(flags, "--loopback")...), a.host)
		assert.Equal(t, "200 right key", in.get("https://"+a.host, "X-Api-Key", in.env["KEY"]))
	}
	parent.Nest("-e", "KEY").Probe("fetch", a.host).Answers("EACCES")
	for _, r := range []Runner{
		parent.Nest("--secret=KEY=other.test"), a.launching("-e", "KEY").Nest("--secret=KEY=" + a.host),
	} {
		assert.Contains(t, r.Probe("env").Exits(125).Stderr, "has no secret KEY for those hosts")
	}
}

func TestDeadRelayIsNotBypassed(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		host := f.LoopbackGreeter("direct")
		p := companyOn(f).launching("--secret=KEY="+host.Address).
			Start(ProbePath, "create", "started", "", "then", "wait", "then", "greeting", host.Address).Await("ok")
		relay := relayPID(p.PID())
		require.NotZero(t, relay)
		require.NoError(t, unix.Kill(relay, unix.SIGKILL))
		f.Eventually("the relay is gone", func() bool { return !ProcessExists(relay) })
		assert.Contains(t, p.Wait().Answers("ECONNREFUSED").Stderr, "relay has ended")
		assert.Zero(t, host.Visits())
	})
}

func TestToolsAgentsKeyIsAPlaceholderThatItsToolsCannotUse(t *testing.T) {
	a := newCompany(t).newAPI("", checkKey)
	f := a.f
	f.NeedTools("curl")
	const ask = `curl -sH "x-api-key: $1" $ANTHROPIC_BASE_URL`
	f.WriteProgram(f.Root+"/bin/claude",
		"#!/bin/sh\necho $ANTHROPIC_API_KEY; env | grep -c API_KEY; set -- $ANTHROPIC_API_KEY; "+ask+"; exec "+ask)
	env := []string{
		"PATH=" + f.Root + "/bin:" + SystemPath, "ANTHROPIC_API_KEY=" + realKey, "ANTHROPIC_BASE_URL=https://" + a.host,
		"SSL_CERT_FILE=" + a.caFile,
	}
	r := f.AsProject(MayConnect(a.host)).Env(env...).Run("claude")
	assert.Regexp(t, "^sk-ant-api03-placeholder\\w+\n0\nwrong key\nright key\n$", r.Stdout, "%v", r)
	assert.NotContains(t, r.Stderr, "not granted")
	f.AsProject("-e", env[2]).Env(env[0], env[1], env[3]).Run("claude").Answers("right key")

	for _, asItIs := range []Runner{
		f.AsProject("-e", "ANTHROPIC_API_KEY").Env(env...), f.AsProject().
			Env(append(env, "ANTHROPIC_BASE_URL=http://"+a.host)...),
	} {
		r = asItIs.Run("claude")
		assert.Contains(t, r.Stdout, realKey)
		assert.Regexp(t, "warning: .*ANTHROPIC_API_KEY", r.Stderr)
	}
}
