package grant_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
)

// canonicalSpecs are written back as they are.
var canonicalSpecs = []string{
	"fs:ro:/", "fs:rw:/work", "fs:ro:/home/u/a:b", "fs:ro:/home/u/Music/Artist, The",
	"fs:ro:/a/.b/.../c..", "fs:ro:/a\n\xff",
	"exec:full", "exec:allowlist:git", "exec:allowlist:git,ls", "exec:allowlist:/usr/bin/git",
	"exec:argv-exact:git status", "exec:argv-exact:a,b:c d", "exec:argv-exact:echo '' '#' 'a b'",
	"pty:on", "eval:on", "ffi:on",
	"net:connect:*", "net:listen:*:8080", "net:connect:https://*", "net:connect:https://codeberg.org:443",
	"net:connect:[::1]", "net:listen:[::1]:8080", "net:connect:127.0.0.1:65535",
	"net:connect:git+ssh://_a.1-b.xn--p1ai:1",
	"import:full", "import:prefix:sigil", "import:prefix:sigil.fs", "import:prefix:a,b",
}

var rewrittenSpecs = []struct{ spec, want string }{
	{"fs:ro://a///b/", "fs:ro:/a/b"},
	{"fs:rw://", "fs:rw:/"},
	{"exec:allowlist:ls,git,ls", "exec:allowlist:ls,git"},
	{"exec:argv-exact: git \t\"status\"\n", "exec:argv-exact:git status"},
	{"net:connect:HTTPS://Example.TEST.:0443", "net:connect:https://example.test:443"},
	{"net:connect:[2001:DB8:0:0::1]", "net:connect:[2001:db8::1]"},
	{"net:connect:[::ffff:192.0.2.1]:80", "net:connect:192.0.2.1:80"},
}

// refusals lists bad specs under what their message must say.
var refusals = map[string][]string{
	"the kinds are fs, exec, pty, net, import, eval, ffi": {"", "file:ro:/a", "FS:ro:/a", "/a", "\x1b[2J:on"},
	"write fs:ro:PATH or fs:rw:PATH":                      {"fs", "fs:", "fs::/a", "fs:wr:/a", "fs:full"},

	`the mode is missing; write "fs:ro:/a:b" or "fs:rw:/a:b"`: {"fs:/a:b"},

	"unknown exec mode":   {"exec:git", "exec:on", "exec:\x1b[2J"},
	"unknown net mode":    {"net:full", "net:example.test"},
	"leave this spec out": {"pty:off", "eval:off", "ffi:off", "net:off"},
	"write pty:on":        {"pty", "pty:yes", "pty:off"},
	"nothing may follow":  {"pty:on:", "exec:full:git", "import:full:a", "eval:on:x", "ffi:on:x"},
	"resource is missing": {
		"fs:ro", "fs:ro:", "exec:allowlist:", "exec:argv-exact:", "net:listen:", "import:prefix:",
	},
	"NUL": {
		"fs:ro:/a\x00", "exec:allowlist:a\x00", "exec:argv-exact:a\x00b", "import:prefix:\x00", "\x00",
	},
	"not absolute":          {"fs:ro:a", "fs:rw:~/a", "fs:ro:./a", "fs:ro: /a"},
	`a "." component`:       {"fs:ro:/.", "fs:ro:/a/./b"},
	`a ".." component`:      {"fs:ro:/..", "fs:ro:/a/../b", "fs:rw:/a/../"},
	"empty command":         {"exec:allowlist:,", "exec:allowlist:a,", "exec:allowlist:,a", "exec:allowlist:a,,b"},
	`contains ":"`:          {"exec:allowlist:a:b", "exec:allowlist:a,b:", "import:prefix:a:b"},
	"empty component":       {"import:prefix:.", "import:prefix:a.", "import:prefix:.a", "import:prefix:a..b"},
	"program name is empty": {"exec:argv-exact: ", "exec:argv-exact:''", `exec:argv-exact:"" a`},
	"unfinished":            {"exec:argv-exact:a 'b", `exec:argv-exact:a "b`, `exec:argv-exact:a\`},
	"begin a comment": {
		"exec:argv-exact:#", "exec:argv-exact:a #b", "exec:argv-exact:a #'",
		"exec:argv-exact:a #'\n\"''''''\" #'",
	},
	"must be the whole host": {"net:connect:*.io", "net:connect:a*", "net:connect:*.", "net:connect:**"},
	`contains "/"`: {
		"net:connect:x.io/path", "net:connect:https://x.io/", "net:connect:10.0.0.0/8",
		"net:connect:a://b://c",
	},
	"is not a scheme": {
		"net:connect:://a", "net:connect:*://a", "net:connect:1a://a", "net:connect:a:b://c",
		"net:connect:é://a",
	},
	"host is missing": {"net:listen::80", "net:connect:https://"},
	"IPv6 address in brackets": {
		"net:connect:::1", "net:connect:2001:db8::1:80", "net:connect:[::1", "net:connect:[::1]80",
		"net:connect:[]", "net:connect:[a.test]", "net:connect:[192.0.2.1]",
	},
	"has a zone": {"net:connect:[fe80::1%eth0]", "net:connect:[::ffff:192.0.2.1%a]"},
	"from 1 to 65535": {
		"net:connect:a:0", "net:connect:a:65536", "net:connect:a:", "net:connect:a:-1", "net:connect:a:+1",
		"net:connect:a:*", "net:connect:[::1]:http",
	},
	"write only letters, digits": {
		"net:connect:a b", "net:connect:a\nb", "net:connect:a\tb", "net:connect:a#b", "net:connect:u@a",
		"net:connect:a,b", "net:connect:a]", "net:connect:a\x7f",
	},
	"punycode":    {"net:connect:bücher.test", "net:connect:\u212a.test", "net:connect:\xff"},
	"empty label": {"net:connect:.", "net:connect:.a", "net:connect:a..b", "net:connect:a.."},
	"numeric": {
		"net:listen:8080", "net:connect:127.1", "net:connect:0177.0.0.1", "net:connect:0X7F000001",
		"net:connect:1.2.3.0x4", "net:connect:1.2.3.256", "net:connect:1.2.3.4.",
	},
}

func facet(t *testing.T, spec string) grant.Facet {
	t.Helper()
	facets, err := grant.ParseSpec(spec)
	require.NoError(t, err)
	require.Len(t, facets, 1)
	return facets[0]
}

// numbered returns n specs, with 0 to n-1 put into the format.
func numbered(format string, n int) []string {
	specs := make([]string, n)
	for i := range specs {
		specs[i] = fmt.Sprintf(format, i)
	}
	return specs
}

func requireRefusal(t *testing.T, err error, spec, reason string) {
	t.Helper()
	var refusal *grant.SpecError
	require.ErrorAs(t, err, &refusal, "%.80q", spec)
	require.Equal(t, spec, refusal.Spec)
	require.Contains(t, refusal.Reason, reason, "%.80q", spec)
	message := err.Error()
	require.True(t, utf8.ValidString(message), "%q", message)
	require.False(t, strings.ContainsFunc(message, func(r rune) bool { return !strconv.IsPrint(r) }), "%q", message)
	require.Less(t, len(message), 4096)
}

func TestSpecsAreWrittenInCanonicalForm(t *testing.T) {
	for _, spec := range canonicalSpecs {
		assert.Equal(t, []string{spec}, grant.MustParse(spec).Specs())
	}
	for _, c := range rewrittenSpecs {
		assert.Equal(t, []string{c.want}, grant.MustParse(c.spec).Specs())
		assert.Equal(t, grant.MustParse(c.want).Facets(), grant.MustParse(c.spec).Facets())
	}
}

func TestRefusals(t *testing.T) {
	for reason, specs := range refusals {
		t.Run(reason, func(t *testing.T) {
			for _, spec := range specs {
				g, err := grant.Parse("pty:on", spec)
				requireRefusal(t, err, spec, reason)
				assert.Empty(t, g.Facets())
			}
		})
	}
	assert.Panics(t, func() { grant.MustParse("pty:off") })
}

func TestSizeLimits(t *testing.T) {
	pad := func(head string, size int) string { return head + strings.Repeat("a", size-len(head)) }
	for largest, reason := range map[string]string{
		pad("exec:allowlist:", 65536):                       "the limit is 65536",
		pad("exec:argv-exact:$", 65534):                     "once quoted; the limit is 65536",
		"fs:ro:" + pad("/", 4095):                           "the limit is 4095",
		"net:connect:" + pad(strings.Repeat("a.", 99), 253): "the limit is 253",
		"net:connect:" + pad("", 63):                        "the limit is 63",
	} {
		g := grant.MustParse(largest)
		assert.True(t, g.Equal(grant.MustParse(g.Specs()...)))
		_, err := grant.Parse(largest + "a")
		requireRefusal(t, err, largest+"a", reason)
	}

	longScheme := pad("", 63) + "://*"
	assert.Len(t, facet(t, "net:connect:"+longScheme).Endpoint().Scheme, 63)
	_, err := grant.Parse("net:connect:a" + longScheme)
	requireRefusal(t, err, "net:connect:a"+longScheme, "up to 63")
}

func TestFacetLimit(t *testing.T) {
	specs := numbered("fs:ro:/%d", 16382)
	assert.Len(t, grant.MustParse(append(specs, "exec:allowlist:a,b")...).Facets(), 16384)
	_, err := grant.Parse(append(specs, "exec:allowlist:a,b,c")...)
	requireRefusal(t, err, "exec:allowlist:a,b,c", "more than 16384 facets")
}

func TestArgvSplitting(t *testing.T) {
	for line, want := range map[string][]string{
		`git commit -m 'a b'`:    {"git", "commit", "-m", "a b"},
		`a '' ""`:                {"a", "", ""},
		`a b#c '#d' \#e`:         {"a", "b#c", "#d", "#e"},
		`a '\n' \\ "\"" "it's"`:  {"a", `\n`, `\`, `"`, "it's"},
		`a $HOME * ~ ;`:          {"a", "$HOME", "*", "~", ";"},
		"a \xff\xc3 é\u00a0\x85": {"a", "\xff\xc3", "é\u00a0\x85"},
	} {
		f := facet(t, "exec:argv-exact:"+line)
		assert.Equal(t, want, f.Argv())
		assert.Equal(t, f, facet(t, f.String()))
	}
}

func TestAccessors(t *testing.T) {
	type parts struct {
		kind     grant.Kind
		mode     grant.Mode
		path     string
		argv     []string
		endpoint grant.Endpoint
	}
	for spec, want := range map[string]parts{
		"fs:rw:/a//b/":        {kind: grant.FS, mode: grant.ReadWrite, path: "/a/b"},
		"exec:full":           {kind: grant.Exec, mode: grant.Full},
		"exec:allowlist:/a b": {kind: grant.Exec, mode: grant.Allowlist, argv: []string{"/a b"}},
		"exec:argv-exact:a b": {kind: grant.Exec, mode: grant.ArgvExact, argv: []string{"a", "b"}},
		"import:prefix:a":     {kind: grant.Import, mode: grant.Prefix},
		"net:listen:*":        {kind: grant.Net, mode: grant.Listen, endpoint: grant.Endpoint{Host: "*"}},
		"net:connect:s://[::1]:22": {
			kind: grant.Net, mode: grant.Connect, endpoint: grant.Endpoint{Scheme: "s", Host: "::1", Port: 22},
		},
	} {
		f := facet(t, spec)
		assert.Equal(t, want, parts{f.Kind(), f.Mode(), f.Path(), f.Argv(), f.Endpoint()}, spec)
	}
}

func FuzzParse(f *testing.F) {
	for _, spec := range canonicalSpecs {
		f.Add(spec)
	}
	for _, c := range rewrittenSpecs {
		f.Add(c.spec)
	}
	for _, specs := range refusals {
		for _, spec := range specs {
			f.Add(spec)
		}
	}
	f.Fuzz(func(t *testing.T, spec string) {
		g, err := grant.Parse(spec)
		if err != nil {
			requireRefusal(t, err, spec, "; ") // the cause, and then the fix
			return
		}
		require.NotEmpty(t, g.Facets())
		reloaded, err := grant.Parse(g.Specs()...)
		require.NoError(t, err)
		require.Equal(t, g.Facets(), reloaded.Facets())
		require.True(t, grant.All().Attenuate(g).Equal(g))
	})
}
