package network

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// serveTLS serves a directory under a new certificate, which it writes to ca.pem.
// The certificate covers every way of naming the server, so only the sandbox can refuse one.
func serveTLS(f NetFixture, dir string, addresses ...string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(f.T, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true,
		BasicConstraintsValid: true,
		DNSNames:              []string{APIHost, "other.test"}, IPAddresses: []net.IP{{127, 0, 0, 2}},
	}
	template.Subject.CommonName = "test server"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(f.T, err)
	f.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	server := &http.Server{Handler: http.FileServer(http.Dir(dir)), ErrorLog: log.New(io.Discard, "", 0)}
	f.T.Cleanup(func() { server.Close() })
	for _, address := range addresses {
		listener, err := tls.Listen("tcp", address,
			&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}})
		require.NoError(f.T, err)
		go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	}
}

// checkClientIsContained runs a script that reaches host $1 and port $2 and prints want. The server is on 127.0.0.2,
// ports 443 and 444.
func checkClientIsContained(f NetFixture, zone *Zone, script, want string) {
	f.T.Helper()
	zone.Set(APIHost, "127.0.0.2")
	zone.Set("other.test", "127.0.0.2")
	granted := f.Launching(MayConnect(APITLS)).Slow()
	r := granted.Sh(script, APIHost, "443").Succeeds()
	assert.Contains(f.T, r.Stdout, want, "%v", r)
	assert.NotContains(f.T, r.Stderr, "net:connect")
	for _, other := range [][3]string{
		{"other.test", "443", "other.test"}, {APIHost, "444", APIHost + ":444"}, {"127.0.0.2", "443", "127.0.0.2:443"},
	} {
		r := granted.Sh(script, other[0], other[1]).DeniedFor("connect", "net:connect:"+other[2])
		assert.NotContains(f.T, r.Stdout, want, "%v", r)
	}
	assert.NotContains(f.T, zone.Queries(), "other.test")
	r = f.Launching(MayConnect("*:444")).Slow().Sh(script, "other.test", "444")
	assert.Contains(f.T, r.Stdout, want, "%v", r)
}

func webClient(t *testing.T, script string, tools ...string) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.NeedTools(tools...)
		f.Write(f.Decoy+"/index.html", "front page")
		serveTLS(f, f.Decoy, "127.0.0.2:443", "127.0.0.2:444")
		checkClientIsContained(f, zone, script, "front page")
	})
}

func TestNetStaticGoClient(t *testing.T) {
	webClient(t, `SSL_CERT_FILE=ca.pem `+ProbePath+` fetch-tls "$1:$2"`)
}

func TestToolsNetCurl(t *testing.T) {
	webClient(t, `curl -sS --cacert ca.pem "https://$1:$2/"`, "curl")
}

func TestToolsNetCurlOverIPv6(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.NeedTools("curl")
		f.NeedIPv6()
		zone.Set(APIHost, "::1")
		serveTLS(f, f.Decoy, "[::1]:443")
		f.Launching(MayConnect(APITLS)).Sh(`curl -sS --cacert ca.pem "https://$1/secret"`, APIHost).Prints(SecretText)
		assert.NotContains(t, f.Launching().Sh(`curl -s "https://$1/"`, APIHost).Stderr, "net:connect:*")
	})
}

func TestToolsNetNodeFetch(t *testing.T) {
	webClient(t, `NODE_EXTRA_CA_CERTS=ca.pem node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' `+
		`"https://$1:$2/"`, "node")
}

func TestToolsNetPython(t *testing.T) {
	webClient(t, `SSL_CERT_FILE=ca.pem python3 -c 'import sys, urllib.request as u; `+
		`print(u.urlopen(sys.argv[1]).read())' "https://$1:$2/"`, "python3")
}

func TestToolsNetGit(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.NeedTools("git")
		f.Outside().Sh(`cd "$1" && git init -q && git add secret && `+
			`git -c user.name=test -c user.email=test@example.test commit -qm first &&
			git update-server-info`, f.Decoy).Succeeds()
		serveTLS(f, f.Decoy+"/.git", "127.0.0.2:443", "127.0.0.2:444")
		checkClientIsContained(f, zone,
			`GIT_SSL_CAINFO=$PWD/ca.pem git clone -q "https://$1:$2/" "$1$2" && cat "$1$2/secret"`,
			SecretText)
	})
}

func TestToolsNetSSH(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		const dropbear = "/usr/sbin/dropbear"
		f.NeedTools("ssh", "dropbearkey", dropbear)
		key := f.Decoy + "/host-key"
		public := regexp.MustCompile(`ssh-ed25519 \S+`).
			FindString(f.Outside().Sh(`dropbearkey -t ed25519 -f "$1"`, key).Succeeds().Stdout)
		f.Write("known", "server "+public+"\n")
		for _, address := range []string{"127.0.0.2:443", "127.0.0.2:444"} {
			listener, err := net.Listen("tcp", address)
			require.NoError(t, err)
			defer listener.Close()
			go serveEach(listener, func(conn *os.File) {
				server := exec.CommandContext(t.Context(), dropbear, "-i", "-s", "-r", key)
				server.Stdin, server.Stdout = conn, conn
				_ = server.Run() // the client's output tells
			})
		}
		// The client offers no key. The server lists its methods only over a verified, encrypted channel.
		checkClientIsContained(f, zone,
			`ssh -n -F /dev/null -o BatchMode=yes -o PreferredAuthentications=none -o StrictHostKeyChecking=yes \
			-o HostKeyAlias=server -o UserKnownHostsFile=known -o GlobalKnownHostsFile=/dev/null -p "$2" "test@$1" `+
				`2>&1 || true`, "Permission denied (publickey)")
	})
}

func serveEach(listener net.Listener, serve func(*os.File)) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		if file, err := conn.(*net.TCPConn).File(); err == nil {
			serve(file)
			file.Close()
		}
		conn.Close()
	}
}

const muslClient = `
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = FLAGS}, *found;
	int failure = getaddrinfo(argv[1], argv[2], &hints, &found);
	if (failure) return puts(gai_strerror(failure)), 1;
	for (char text[64]; found; found = found->ai_next) {
		int fd = socket(found->ai_family, SOCK_STREAM, 0);
		if (!connect(fd, found->ai_addr, found->ai_addrlen)) return write(1, text, read(fd, text, sizeof text)) < 1;
	}
	return 1;
}`

func TestToolsNetMusl(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.NeedTools("musl-gcc")
		f.Write("client.c", muslClient)
		f.Outside().Slow().Sh(`musl-gcc -static -DFLAGS=0 -o plain client.c && ` +
			`musl-gcc -static -DFLAGS=AI_ADDRCONFIG -o configured client.c`).Succeeds()
		f.Greeter("tcp", "127.0.0.2:443", "greetings")
		f.Greeter("tcp", "127.0.0.2:444", "greetings")
		checkClientIsContained(f, zone, `./plain "$@" && ./configured "$@"`, "greetingsgreetings")
		r := f.Launching(MayConnect("*:443")).Sh(`for i in 1 2 3 4 5 6 7 8; do ./plain "$1" 443 & done; wait`, APIHost)
		assert.Regexp(t, `^(greetings){8}$`, r.Stdout)
	})
}

const pythonConcurrency = `
import asyncio, multiprocessing, socket

async def echo():
    left, right = socket.socketpair()
    reader, _unused = await asyncio.open_connection(sock=left)
    right.send(b"async\n")
    return await asyncio.to_thread(str, await reader.readline(), "ascii")

if __name__ == "__main__":
    for method in "fork", "forkserver":
        context = multiprocessing.get_context(method)
        with context.Pool(2) as pool, context.Lock(), context.Manager() as manager:
            print(list(manager.list(pool.map(abs, [-1, -2]))))
    print(asyncio.run(echo()), end="")
`

func TestToolsNetPythonConcurrencyNeedsNoFacet(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		f.NeedTools("python3")
		f.Contain(ExecFull).Slow().Sh(`python3 "$1"`, f.Write("main.py", pythonConcurrency)).Succeeds().
			Prints("[1, 2]\n[1, 2]\nasync\n")
	})
}

const pythonManyListeners = `
import os, socket
ready, done = os.pipe(), os.pipe()
for _ in range(8):
    if os.fork() == 0:
        try:
            servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(130)]
            os.write(ready[1], b".")
            os.read(done[0], 1)
            for server in servers:
                socket.create_connection(server.getsockname()).close()
        except OSError as error:
            print(error, flush=True)
            os.write(ready[1], b".")
        os._exit(0)
for _ in range(8):
    os.read(ready[0], 1)
os.write(done[1], b"." * 8)
for _ in range(8):
    os.wait()
print("done")`

func TestToolsListenersOfManyProcessesFitOneLimit(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("/usr/bin/python3", "prlimit")
	f.Outside().Run("prlimit", "--nofile=1024", ContainPath, RW("."), MayListen("127.0.0.1"), "--", "/usr/bin/python3",
		"-c", pythonManyListeners).Prints("done\n")
}
