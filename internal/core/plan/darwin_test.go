package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/room/guard"
)

var (
	unentitledMac = Host{OS: "darwin", NoAuthorizer: "no entitlement"}
	olderMac      = Host{OS: "darwin"}
	newerMac      = Host{OS: "darwin", Darwin: Darwin{Descendants: true, FailClosed: true}}
	sandboxedMac  = Host{OS: "darwin", Darwin: Darwin{NoSeatbelt: "profiles do not nest"}}
)

func TestDarwinRefusesOrNamesWhatItCannotHold(t *testing.T) {
	type wanted struct {
		mode          Mode
		own, children *policy.Policy
	}
	want := func(mode Mode, specs ...string) wanted { return wanted{mode, policyOf(t, specs...), nil} }
	narrowed := func(w wanted, specs ...string) wanted {
		w.children = policyOf(t, specs...)
		return w
	}
	const alone = "hard links that were already there, the end of processes that detach"
	for name, c := range map[string]struct {
		host    Host
		wanted  wanted
		refusal string
		mode    Mode
		named   []string // one for each warning
	}{
		"alone":                 {unentitledMac, want(Default, "exec:full"), "", KernelOnly, []string{alone}},
		"alone, fast":           {unentitledMac, want(Fast), "", KernelOnly, []string{"starting again"}},
		"alone, allowlist":      {unentitledMac, want(Default, "exec:allowlist:git"), "", KernelOnly, []string{"argv[0]"}},
		"alone, exact":          {unentitledMac, want(Default, "exec:argv-exact:git status"), "git status\" needs Endpoint Security, which is not active: no entitlement", "", nil},
		"alone, exact, covered": {unentitledMac, want(Default, "exec:argv-exact:git status", "exec:allowlist:git"), "", KernelOnly, []string{"argv[0]"}},
		"alone, children":       {unentitledMac, narrowed(want(Default)), "--children needs Endpoint Security", "", nil},
		"alone, learn":          {unentitledMac, want(Learn), "learn needs Endpoint Security", "", nil},
		"alone, name":           {unentitledMac, want(Default, "net:connect:example.test:443"), "", KernelOnly, []string{alone, "proxy variables"}},
		"alone by choice":       {newerMac, want(KernelOnly), "", KernelOnly, []string{alone}},
		"alone by choice, argv": {newerMac, want(KernelOnly, "exec:argv-exact:ls"), "--kernel-only was given", "", nil},
		"client":                {newerMac, want(Default, "exec:argv-exact:git status"), "", Default, nil},
		"client, fast":          {newerMac, want(Fast), "", Default, []string{"--fast"}},
		"client, fails open":    {olderMac, want(Default), "", Default, []string{"fails open"}},
		"client, learn":         {newerMac, want(Learn), "", Learn, []string{"nothing is enforced", "IP connections"}},
		"client, children":      {newerMac, narrowed(want(Default, "net:connect:*"), "net:connect:*"), "", Default, []string{"stat"}},
		"client, children, net": {newerMac, narrowed(want(Default, "net:connect:*"), "net:connect:*:443"), "give it to --children too", "", nil},
		"name":                  {newerMac, want(Default, "net:connect:example.test"), "", Default, []string{"proxy variables"}},
		"address":               {newerMac, want(Default, "net:connect:192.0.2.1:80", "net:connect:*:443"), "", Default, []string{"proxy variables"}},
		"address to listen on":  {newerMac, want(Default, "net:listen:192.0.2.1:80"), "net:listen:*:80", "", nil},
		"name, covered":         {newerMac, want(Default, "net:connect:example.test:443", "net:connect:*:443"), "", Default, nil},
		"loopback":              {newerMac, want(Default, "net:connect:127.0.0.1:80"), "", Default, []string{"every address"}},
		"listen":                {newerMac, want(Default, "net:listen:localhost:80"), "", Default, []string{"other machines"}},
		"listen anywhere":       {newerMac, want(Default, "net:listen:*"), "", Default, nil},
		"nested":                {sandboxedMac, want(Default), "profiles do not nest", "", nil},
		"unknown mode":          {newerMac, want("other"), "unknown mode", "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := Make(c.host, c.wanted.mode, c.wanted.own, c.wanted.children)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.mode, p.Mode)
			require.Len(t, p.Warnings, len(c.named))
			for i, text := range c.named {
				assert.Contains(t, p.Warnings[i], text)
			}
			assert.Len(t, p.Rows, len(planFor(t, newestABI, Default).Rows))
			executeHolder := map[Mode]Holder{KernelOnly: Kernel, Default: Authorizer, Learn: Nobody}[p.Mode]
			assert.Equal(t, string(executeHolder), p.HeldBy()[esauth.Execute])
			for _, row := range p.Rows {
				assert.False(t, p.Mode == KernelOnly && row.Holder == Authorizer, row.Operation)
			}
		})
	}
}

func TestDarwinSaysWhichLayerIsActiveAndWhy(t *testing.T) {
	for _, c := range []struct {
		host   Host
		layers string
		gaps   []string
	}{
		{unentitledMac, "darwin, Seatbelt alone", []string{"no entitlement", "named hosts"}},
		{olderMac, "darwin, Seatbelt and Endpoint Security", []string{"needs root", "not answered in time", "named hosts"}},
		{newerMac, "darwin, Seatbelt and Endpoint Security", []string{"named hosts"}},
		{sandboxedMac, "darwin, no Seatbelt", []string{"do not nest"}},
	} {
		assert.Equal(t, c.layers, c.host.String())
		gaps := Gaps(c.host)
		require.Len(t, gaps, len(c.gaps))
		for i, gap := range gaps {
			assert.Contains(t, gap.Problem, c.gaps[i])
			assert.NotContains(t, strings.ToLower(gap.Problem), "landlock")
		}
	}
}

func TestDarwinNamesWhatItsGuardsLack(t *testing.T) {
	for kind, lack := range map[guard.Kind]string{guard.Protect: "moved", guard.Hide: "does not look absent", guard.ProtectGit: "push -u"} {
		own := policyOf(t)
		guards, err := guard.New([]guard.Rule{{Kind: kind, Pattern: "name"}}, guard.Place{Dir: "/app"})
		require.NoError(t, err)
		own.SetGuards(guards)
		p, err := Make(newerMac, Default, own, nil)
		require.NoError(t, err)
		require.Len(t, p.Warnings, 1)
		assert.Contains(t, p.Warnings[0], lack)
	}
}
