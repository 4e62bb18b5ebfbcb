package launcher

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/macos/macplan"
	"github.com/contain/contain/internal/macos/seatbelt"
	"github.com/contain/contain/internal/test/seatbelttest"
)

var macs = []macplan.Mac{{NoClient: "the build is not signed"}, {Descendants: true, FailClosed: true}}

// onMac prepares a session as a Mac would, for an agent in a new project.
func onMac(t *testing.T, mac macplan.Mac, adjust func(*Cmd) error) (*job.Job, error) {
	defer func(real string) { system = real }(system)
	system = "darwin"
	home, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, name := range []string{
		"XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "ANTHROPIC_BASE_URL",
		"http_proxy", "https_proxy", "all_proxy",
	} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("PATH", home+"/bin:/usr/bin:/bin")
	t.Setenv("ANTHROPIC_API_KEY", "decoy-key-0123456789")
	require.NoError(t, errors.Join(os.Mkdir(home+"/app", 0o755), os.Mkdir(home+"/bin", 0o755)))
	require.NoError(t, os.WriteFile(home+"/bin/claude", []byte("#!/bin/sh\n"), 0o755))
	c := &Cmd{Args: []string{"claude"}, Dir: home + "/app", NamesFlags: true}
	c.Grant = grant.MustParse("exec:full", "fs:rw:"+home+"/app")
	require.NoError(t, adjust(c))
	req, err := c.request(true)
	require.NoError(t, err)
	require.True(t, len(c.Warnings()) == 0 || !req.Mac.MayShare, c.Warnings())
	j, err := job.Prepare(req, mac.Site(req, nil))
	if err == nil {
		t.Cleanup(j.Close)
	}
	return j, err
}

func TestAgentStartsOnAnUnsignedMac(t *testing.T) {
	j, err := onMac(t, macs[0], func(c *Cmd) error { return c.LoadProject() })
	require.NoError(t, err)
	require.Len(t, j.Warnings, 1)
	assert.Regexp(t, "^on this Mac the session lacks: .*undo; .*state, hosts and keys from its tools",
		j.Warnings[0].WithFlags)
	assert.True(t, j.Plan.NeedsProxy && j.Session.Policy.Diverted.HasHost("api.anthropic.com"))

	profile, err := seatbelt.Compile(seatbelt.Input{Policy: j.Session.Policy, RelayPort: 4000})
	require.NoError(t, err)
	model, _, err := seatbelttest.Load(profile.Args("claude"))
	require.NoError(t, err)
	project := string(j.Request.Dir)
	for want, queries := range map[bool][]seatbelttest.Query{
		true: {
			{Operation: "file-write-create", Path: project + "/main.go"},
			{Operation: "network-outbound", Protocol: "tcp", Address: "localhost:4000"},
		},
		false: {
			{Operation: "file-read-data", Path: project + "/.env"},
			{Operation: "file-write-create", Path: project + "/.git/hooks/pre-commit"},
			{Operation: "network-outbound", Protocol: "tcp", Address: "api.anthropic.com:443"},
		},
	} {
		for _, q := range queries {
			assert.Equal(t, want, model.Allows(q), "%+v", q)
		}
	}

	_, err = onMac(t, macs[0], func(c *Cmd) error { c.Children = new(Children); return c.LoadProject() })
	assert.ErrorContains(t, err, "--children needs Endpoint Security", "what the user asks for is never dropped")
}

// A feature is named if it adds a warning to those of a plain run.
func TestTableOfFeaturesOnAMacIsThePlanners(t *testing.T) {
	set := func(change func(*Cmd)) func(*Cmd) error { return func(c *Cmd) error { change(c); return nil } }
	table := "| Feature | Seatbelt alone | With Endpoint Security |\n|---|---|---|\n"
	for _, feature := range []struct {
		name   string
		adjust func(*Cmd) error
	}{
		{"`-P`, with an agent", func(c *Cmd) error { return c.LoadProject() }},
		{"guards", set(func(c *Cmd) { c.Protect = []string{"Makefile"} })},
		{"`--private`", set(func(c *Cmd) { c.Private = []string{"/var/tmp"} })},
		{"`--loopback`", set(func(c *Cmd) { c.Loopback = true })},
		{"`--journal`", set(func(c *Cmd) { c.Journal = true })},
		{"`--live`", set(func(c *Cmd) { c.Live = true })},
		{"named hosts, `--domain`", set(func(c *Cmd) { c.Domains = []string{"example.test"} })},
		{"`--proxy`", set(func(c *Cmd) {
			c.Proxy, c.Grant = "proxy.test:3128", c.Grant.Union(grant.MustParse("net:connect:*:443"))
		})},
		{"`--secret`", set(func(c *Cmd) {
			c.Secrets = []Secret{{Name: "ANTHROPIC_API_KEY", Hosts: []string{"api.test"}}}
		})},
		{"limits", set(func(c *Cmd) { c.Memory = 1 << 30 })},
	} {
		table += "| " + feature.name + " |"
		for _, host := range macs {
			plain, err := onMac(t, host, set(func(*Cmd) {}))
			require.NoError(t, err)
			verdict := "refused"
			if j, err := onMac(t, host, feature.adjust); err == nil {
				var lacks []string
				for _, lack := range j.Plan.Lacks {
					if !slices.Contains(plain.Plan.Lacks, lack) {
						lacks = append(lacks, lack.WithFlags)
					}
				}
				if verdict = "named; lacks " + strings.Join(lacks, "; "); len(lacks) == 0 {
					verdict = "held"
				}
			}
			table += " " + verdict + " |"
		}
		table += "\n"
	}
	page, err := os.ReadFile("../docs/macos.md")
	require.NoError(t, err)
	if !strings.Contains(string(page), "\n\n"+table+"\n") {
		t.Errorf("docs/macos.md should have this table:\n%s", table)
	}
}
