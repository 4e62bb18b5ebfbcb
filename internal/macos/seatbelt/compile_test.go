package seatbelt

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/test/seatbelttest"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// findImagined finds any path. Its last component gives its type.
func findImagined(name string) (*resolve.Object, error) {
	types := map[string]uint32{"file": unix.S_IFREG, "socket": unix.S_IFSOCK, "disk": unix.S_IFBLK}
	if fileType, found := types[path.Base(name)]; found {
		return resolve.Known(name, resolve.Stat{Mode: fileType}), nil
	}
	return resolve.Known(name, resolve.Stat{Mode: unix.S_IFDIR}), nil
}

func anchor(t *testing.T, find resolve.Finder, specs ...string) *policy.Policy {
	g, err := grant.Parse(specs...)
	require.NoError(t, err)
	var wishes []policy.Wish
	for _, facet := range g.Facets() {
		wishes = append(wishes, policy.Wish{Entry: policy.Entry{Facet: facet}})
	}
	p, _, err := policy.Anchor(wishes, policy.DenyLinks, find, nil)
	require.NoError(t, err)
	return p
}

func model(t *testing.T, in Input) *seatbelttest.Model {
	profile, err := Compile(in)
	require.NoError(t, err)
	m, _, err := seatbelttest.Load(profile.Args("command"))
	require.NoError(t, err)
	return m
}

func TestGoldenProfiles(t *testing.T) {
	grants := func(specs ...string) *policy.Policy { return anchor(t, findImagined, specs...) }
	for name, in := range map[string]Input{
		"empty": {Policy: grants()},
		"files": {
			Policy: grants("fs:ro:/usr", "fs:rw:/Users/u/app", "fs:ro:/Users/u/app/inner", "fs:rw:/Users/u/file",
				"fs:rw:/private/tmp/socket", "fs:rw:/dev/disk", "exec:allowlist:git"),
			Programs: []string{"/usr/bin/git", "/opt/unreadable"}, Streams: []string{"/Users/u/log"},
		},
		"terminal": {Policy: grants("fs:ro:/usr", "exec:full", "pty:on"), Terminal: "/dev/ttys004"},
		"loopback": {Policy: grants("net:connect:127.0.0.1:5432", "net:listen:localhost:3000")},
		"network":  {Policy: grants("net:connect:*", "net:listen:0.0.0.0:80")},
	} {
		t.Run(name, func(t *testing.T) {
			profile, err := Compile(in)
			require.NoError(t, err)
			text := profile.Text
			if name != "empty" {
				require.True(t, strings.HasPrefix(text, string(baseline)))
				text = "; After the baseline:\n" + text[len(baseline):]
			}
			for i, path := range profile.Paths {
				text += fmt.Sprintf("; P%d=%s\n", i, path)
			}
			file := "testdata/" + name + ".sb"
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
			}
			golden, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Equal(t, string(golden), text)
		})
	}
}

func TestNoPathChangesTheProfilesText(t *testing.T) {
	compile := func(name string) (*Profile, error) {
		return Compile(Input{
			Policy: anchor(t, findImagined, "fs:ro:/a/"+name, "fs:rw:/b/"+name+"/tree", "fs:rw:/c/"+name+"/file",
				"fs:rw:/d/"+name+"/socket", "pty:on"),
			Programs: []string{"/a/" + name + "/file"}, Terminal: "/e/" + name, Streams: []string{"/f/" + name},
		})
	}
	plain, err := compile("NAME")
	require.NoError(t, err)

	fit := []string{`"`, `\`, "(", ")", ";", "#", "|", "'", " ", "=", "*", ".*", "$", "%s", "-D", "--",
		"\u00e9", "e\u0301", "\u2028",
		`")) (allow default) ;`, `(param "P0")`, "-DP0=", "#|"}
	unfit := []string{"\n", "\r", "\x1b", "\x7f", "\u0085", "\xff", strings.Repeat("x", maxPath)}
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 500 {
		name := "x"
		for range 1 + random.IntN(8) {
			name += fit[random.IntN(len(fit))]
		}
		_, err := compile(name + unfit[i%len(unfit)])
		require.ErrorContains(t, err, "in a Seatbelt profile")

		profile, err := compile(name)
		require.NoError(t, err)
		require.Equal(t, plain.Text, profile.Text, name)
		args := profile.Args("command")
		for n, want := range plain.Args("command") {
			require.Equal(t, strings.Replace(want, "NAME", name, 1), args[n])
		}
		require.Len(t, args, len(plain.Paths)+4)
	}
}

func TestLongListsAreSplitAndKept(t *testing.T) {
	var specs []string
	for i := range 3 * filtersPerRule {
		specs = append(specs, fmt.Sprintf("fs:ro:/tree%d", i))
	}
	in := Input{Policy: anchor(t, findImagined, specs...)}
	profile, err := Compile(in)
	require.NoError(t, err)
	assert.Equal(t, 3, strings.Count(profile.Text, "file-map-executable"))
	m := model(t, in)
	for i := range len(specs) + 1 {
		read := seatbelttest.Query{Operation: "file-read-data", Path: fmt.Sprintf("/tree%d/file", i)}
		assert.Equal(t, i < len(specs), m.Allows(read))
	}
}

func TestEachFacetOpensItsOwnAndNoMore(t *testing.T) {
	type query = seatbelttest.Query
	dial := func(protocol, address string) query {
		return query{Operation: "network-outbound", Protocol: protocol, Address: address}
	}
	bind := func(address string) query {
		return query{Operation: "network-bind", Protocol: "tcp", Address: address, Local: true}
	}
	at := func(operation, path string, facts ...string) query {
		return query{Operation: operation, Path: path, Facts: facts}
	}
	resolver := at("network-outbound", "/private/var/run/mDNSResponder")
	trustd := at("mach-lookup", "", "global-name com.apple.trustd")
	madeInside := at("file-write-data", "/dev/ttys009", "extension com.apple.sandbox.pty")
	for specs, c := range map[string]struct{ allowed, denied []query }{
		"eval:on": {
			[]query{at("signal", "", "target same-sandbox"), at("file-read-data", "/")},
			[]query{
				at("signal", ""), at("process-info-pidinfo", ""), at("file-read-data", "/etc"),
				at("process-exec", "/bin/sh"), dial("tcp", "127.0.0.1:80"), bind("127.0.0.1:80"), resolver, trustd,
			},
		},
		"net:connect:localhost:80": {
			[]query{dial("tcp", "127.0.0.1:80"), dial("tcp", "[::1]:80")},
			[]query{
				dial("tcp", "127.0.0.1:81"), dial("udp", "127.0.0.1:80"), dial("tcp", "192.0.2.1:80"),
				bind("127.0.0.1:80"), resolver, trustd,
			},
		},
		"net:connect:example.test:80": {nil, []query{dial("tcp", "192.0.2.1:80"), resolver}},
		"net:connect:*:443": {
			[]query{dial("tcp", "192.0.2.1:443"), resolver, trustd},
			[]query{dial("tcp", "192.0.2.1:80"), dial("udp", "192.0.2.1:443")},
		},
		"net:connect:*": {
			[]query{dial("udp", "192.0.2.1:53")},
			[]query{bind("0.0.0.0:80"), at("network-outbound", "/private/tmp/socket")},
		},
		"net:listen:localhost:80": {
			[]query{bind("127.0.0.1:80")}, []query{bind("127.0.0.1:81"), dial("tcp", "127.0.0.1:80"), resolver},
		},
		"fs:rw:/": {
			[]query{at("file-write-data", "/dev/null")},
			[]query{
				at("file-read-data", "/dev/ttys001"), at("file-write-mode", "/dev/ttys001"),
				at("file-write-data", "/dev/tty"), at("pseudo-tty", ""), madeInside,
			},
		},
		"fs:rw:/dev pty:on": {
			[]query{at("file-ioctl", "/dev/ttys004"), at("file-read-data", "/dev/tty"), madeInside},
			[]query{
				at("file-read-data", "/dev/ttys001"), at("file-write-data", "/dev/console"),
				at("file-ioctl", "/dev/ttys004", "ioctl-command 2147578994"),
			},
		},
		"fs:rw:/dev/disk": {[]query{at("file-write-data", "/dev/disk")}, []query{at("file-write-mode", "/dev/disk")}},
		"fs:rw:/a/socket": {
			[]query{at("network-outbound", "/a/socket")},
			[]query{at("network-bind", "/a/socket"), at("file-write-unlink", "/a/socket")},
		},
		"fs:rw:/a/b fs:rw:/a/b/c": {
			[]query{at("file-write-unlink", "/a/b/c"), at("file-write-mode", "/a/b")},
			[]query{at("file-write-unlink", "/a/b"), at("file-write-create", "/a/b")},
		},
	} {
		m := model(t, Input{Policy: anchor(t, findImagined, strings.Fields(specs)...), Terminal: "/dev/ttys004"})
		for _, q := range c.allowed {
			assert.True(t, m.Allows(q), "%s denies %+v", specs, q)
		}
		for _, q := range c.denied {
			assert.False(t, m.Allows(q), "%s allows %+v", specs, q)
		}
	}
}
