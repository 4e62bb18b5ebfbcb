package network

import (
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// compareWithBare runs a timing probe against a server that discards its input, bare and
// contained by turns so that both meet the same load. It reports the median of a figure from each pair.
func compareWithBare(b *testing.B, step, size, unit string, figure func(bare, contained float64) float64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer listener.Close()
	go func() {
		block := make([]byte, 1<<20)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			for err == nil {
				_, err = conn.Read(block)
			}
			conn.Close()
		}
	}()
	bare := []string{ProbePath, step, listener.Addr().String(), size}
	for route, keepsCopies := range SocketRoutes {
		contained := append([]string{ContainPath, MayConnect(listener.Addr().String()), "--"}, bare...)
		if keepsCopies {
			contained = append([]string{ProbePath, "exec-without-getfd"}, contained...)
		}
		b.Run(route, func(b *testing.B) {
			var figures []float64
			for b.Loop() {
				figures = append(figures, figure(timeOf(b, bare), timeOf(b, contained)))
			}
			slices.Sort(figures)
			b.ReportMetric(figures[len(figures)/2], unit)
			b.ReportMetric(0, "ns/op")
		})
	}
}

func timeOf(b *testing.B, argv []string) float64 {
	output, err := exec.Command(argv[0], argv[1:]...).Output()
	require.NoError(b, err, "%s", output)
	nanoseconds, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimPrefix(string(output), "ok")), 64)
	require.NoError(b, err)
	return nanoseconds
}

func BenchmarkNetThroughput(b *testing.B) {
	compareWithBare(b, "time-stream", "256", "x-bare",
		func(bare, contained float64) float64 { return bare / contained })
}

func BenchmarkNetConnect(b *testing.B) {
	compareWithBare(b, "time-connects", "500", "added-µs",
		func(bare, contained float64) float64 { return (contained - bare) / 1000 })
}
