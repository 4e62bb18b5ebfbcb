package mac

import (
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/lib/openpty"
)

func TestFiles(t *testing.T) {
	for name, c := range map[string]struct{ action, lacking, enough string }{
		"read":             {"read $/out/file", "", "fs:ro:$/out/file"},
		"list":             {"list $/out", "fs:ro:$/out/file", "fs:ro:$/out"},
		"stat":             {"stat $/out/file", "", "fs:ro:$/out"},
		"write":            {"write $/out/file", "fs:ro:$/out", "fs:rw:$/out/file"},
		"create":           {"write $/out/new", "fs:ro:$/out", "fs:rw:$/out"},
		"remove":           {"remove $/out/file", "fs:rw:$/out/file", "fs:rw:$/out"},
		"chmod":            {"chmod $/out/file", "fs:ro:$/out", "fs:rw:$/out"},
		"rename in":        {"rename $/out/file $/in/new", "fs:ro:$/out", "fs:rw:$/out"},
		"rename out":       {"rename $/in/file $/out/new", "fs:ro:$/out", "fs:rw:$/out"},
		"move a root":      {"rename $/out $/in/new", "fs:rw:$/out", "fs:rw:$"},
		"link in":          {"link $/out/file $/in/new", "fs:ro:$/out", "fs:rw:$/out"},
		"symlink":          {"read $/in/escape", "", "fs:ro:$/out"},
		"dot-dot":          {"read $/in/../out/file", "", "fs:ro:$/out"},
		"grant in capital": {"read $/out/file", "fs:ro:$/IN", "fs:ro:$/OUT"},
		"grant by volume":  {"read $/out/file", "", "fs:ro:/System/Volumes/Data/private$/out"},
		"read by volume":   {"read /System/Volumes/Data/private$/out/file", "", "fs:ro:$/out"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := newTree(t)
			require.NoError(t, os.Symlink("../out/file", dir+"/in/escape"))
			words := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, "$", dir)) }

			expect(t, statusRefused, words("fs:rw:$/in "+c.lacking), words(c.action)...)
			decoy, err := os.ReadFile(dir + "/out/file")
			require.NoError(t, err)
			assert.Equal(t, decoyText, string(decoy))
			info, err := os.Stat(dir + "/out/file")
			require.NoError(t, err)
			assert.Equal(t, os.FileMode(0o644), info.Mode())
			assert.NoFileExists(t, dir+"/out/new")
			assert.NoFileExists(t, dir+"/in/new")

			expect(t, 0, words("fs:rw:$/in "+c.enough), words(c.action)...)
		})
	}
}

func TestOddNamesStayNames(t *testing.T) {
	dir := newTree(t)
	for typed, onDisk := range map[string]string{
		`")) (allow default) ;\`: `")) (allow default) ;\`, ".*": ".*", "caf\u00e9": "cafe\u0301",
	} {
		require.NoError(t, os.Mkdir(dir+"/"+onDisk, 0o755))
		specs := []string{"fs:rw:" + dir + "/" + typed}
		expect(t, statusRefused, specs, "read", dir+"/out/file")
		expect(t, 0, specs, "write", dir+"/"+onDisk+"/new")
	}
}

func TestPrograms(t *testing.T) {
	expect(t, statusRefused, nil, "exec", "/bin/echo")
	expect(t, statusRefused, []string{"exec:allowlist:/bin/ls"}, "exec", "/bin/echo")
	expect(t, 0, []string{"exec:allowlist:/bin/echo"}, "exec", "/bin/echo")
	expect(t, 0, []string{"exec:full"}, "exec", "/bin/echo")

	script := newTree(t) + "/out/script"
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\nexit 3\n"), 0o755))
	expect(t, statusRefused, []string{"exec:full"}, "exec", script)
	expect(t, 3, []string{"exec:allowlist:" + script}, "exec", script)
}

func TestSockets(t *testing.T) {
	listen := func(network, address string) net.Listener {
		l, err := net.Listen(network, address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = l.Close() })
		return l
	}
	server, other := listen("tcp", "127.0.0.1:0").Addr().String(), listen("tcp", "127.0.0.1:0")
	free := other.Addr().String()
	expect(t, statusRefused, nil, "dial", "tcp", server)
	expect(t, statusRefused, []string{"net:connect:" + free}, "dial", "tcp", server)
	expect(t, 0, []string{"net:connect:" + server}, "dial", "tcp", server)

	expect(t, statusRefused, []string{"net:connect:" + server}, "dial", "udp", server)
	expect(t, 0, []string{"net:connect:*"}, "dial", "udp", server)

	require.NoError(t, other.Close())
	expect(t, statusRefused, []string{"net:connect:*"}, "listen", "tcp", free)
	expect(t, 0, []string{"net:listen:" + free}, "listen", "tcp", free)

	socket := listen("unix", newTree(t)+"/out/socket").Addr().String()
	expect(t, statusRefused, []string{"fs:ro:" + socket, "net:connect:*"}, "dial", "unix", socket)
	expect(t, 0, []string{"fs:rw:" + socket}, "dial", "unix", socket)
}

func TestTerminals(t *testing.T) {
	expect(t, statusRefused, []string{"fs:rw:/dev"}, "pty")
	expect(t, 0, []string{"pty:on"}, "pty")

	master, outside, err := openpty.New()
	require.NoError(t, err)
	defer master.Close()
	defer outside.Close()
	expect(t, statusRefused, []string{"fs:rw:/dev", "pty:on"}, "open", outside.Name())
	require.NoError(t, probe("open", []string{outside.Name()}), "no grant opens it, so the control runs outside")
}

func TestSignalsStayInside(t *testing.T) {
	expect(t, statusRefused, nil, "signal", strconv.Itoa(os.Getpid()))
	got := contain(t, "-g", "exec:full", "-g", "fs:ro:"+probePath, "--", "/bin/sh", "-c",
		`"$0" probe signal $$; exit $?`, probePath)
	assert.Equal(t, 0, got.status, got.stderr)
}
