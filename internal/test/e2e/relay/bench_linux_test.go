package relay

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// BenchmarkRelay runs the test binary as a client, bare and with a secret by turns, against a server of its own.
func BenchmarkRelay(b *testing.B) {
	certificate, authority := companyCertificate(b)
	caFile := b.TempDir() + "/company.pem"
	require.NoError(b, os.WriteFile(caFile, authority, 0o600))
	self, err := os.Executable()
	require.NoError(b, err)
	for _, version := range []string{"http1", "http2"} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(serveBenchmark))
		server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{certificate}}, version == "http2"
		server.StartTLS()
		defer server.Close()
		b.Run(version, func(b *testing.B) {
			figures := map[string][]float64{}
			for b.Loop() {
				bare, _ := measureClient(b, server.URL+" "+version, caFile, self)
				relayed, peak := measureClient(b, server.URL+" "+version, caFile, ContainPath, "-q", "-e", benchClient,
					"--secret=KEY="+server.URL, self)
				for unit, figure := range relayed {
					if strings.HasSuffix(unit, "µs") {
						figure -= bare[unit]
					}
					figures[unit] = append(figures[unit], figure)
				}
				figures["peak-MB"] = append(figures["peak-MB"], peak)
			}
			for unit, all := range figures {
				b.ReportMetric(median(all), unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

const (
	benchClient = "BENCH_CLIENT"
	benchBytes  = 256 << 20
)

// noise repeats one random block, so that making it takes none of the processors' time.
func noise() io.Reader {
	block := make([]byte, 1<<20)
	_, _ = mathrand.NewChaCha8([32]byte{}).Read(block)
	var blocks []io.Reader
	for range benchBytes / len(block) {
		blocks = append(blocks, bytes.NewReader(block))
	}
	return io.MultiReader(blocks...)
}

func median(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }

// measureClient returns the client's figures, and the peak size of any relay.
func measureClient(b *testing.B, url, caFile string, argv ...string) (figures map[string]float64, peak float64) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{"KEY=" + realKey, "SSL_CERT_FILE=" + caFile, benchClient + "=" + url}
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	require.NoError(b, errors.Join(inputErr, outputErr, cmd.Start()))
	require.NoError(b, json.NewDecoder(output).Decode(&figures))
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", relayPID(cmd.Process.Pid)))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &peak)
	require.NoError(b, errors.Join(input.Close(), cmd.Wait()))
	return figures, peak / 1024
}

func serveBenchmark(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	switch r.URL.Path {
	case "/events":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		if r.URL.RawQuery == "open" {
			<-r.Context().Done()
		}
	case "/large":
		_, _ = io.Copy(w, noise())
	default:
		checkKey(w, r)
	}
}

// beBenchClient prints its figures, and keeps 500 streams open, each on a connection of its own, until its input ends.
func beBenchClient(url string) {
	url, version, _ := strings.Cut(url, " ")
	transport := &http.Transport{ForceAttemptHTTP2: version == "http2", TLSClientConfig: new(tls.Config)}
	ask := func(t *http.Transport, path string, body io.Reader, want int64) io.Closer {
		request, _ := http.NewRequest(http.MethodPost, url+path, body) //nolint:noctx // it ends with the process
		request.Header.Set("X-Api-Key", os.Getenv("KEY"))
		reply, err := t.RoundTrip(request) //nolint:bodyclose // the caller does
		if err == nil {
			_, err = io.CopyN(io.Discard, reply.Body, want)
		}
		if err == nil && want > 1 {
			_, err = io.Copy(io.Discard, reply.Body) // so that the connection is used again
		}
		if err != nil || reply.StatusCode != http.StatusOK {
			panic(fmt.Sprint(reply, err))
		}
		return reply.Body
	}
	micros := func(rounds int, action func()) float64 {
		var times []float64
		for range rounds {
			start := time.Now()
			action()
			times = append(times, float64(time.Since(start).Microseconds()))
		}
		return median(times)
	}
	const reply = int64(len("right key\n"))
	figures := map[string]float64{
		"request-added-µs": micros(500, func() { ask(transport, "/", nil, reply).Close() }),
		"connect-added-µs": micros(50, func() {
			ask(&http.Transport{DisableKeepAlives: true}, "/", nil, reply).Close()
		}),
		"event-added-µs": micros(100, func() { ask(transport, "/events", nil, int64(len("data: first\n\n"))).Close() }),
		"down-MB/s":      benchBytes / micros(1, func() { ask(transport, "/large", nil, benchBytes).Close() }),
		"up-MB/s": benchBytes / micros(1, func() {
			ask(transport, "/", noise(), reply).Close()
		}),
	}
	for range 500 {
		defer ask(transport.Clone(), "/events?open", nil, 1).Close()
	}
	_ = json.NewEncoder(os.Stdout).Encode(figures)
	_, _ = io.Copy(io.Discard, os.Stdin)
}
