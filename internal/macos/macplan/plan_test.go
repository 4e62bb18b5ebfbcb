package macplan

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/internal/room/inquiry"
	"github.com/contain/contain/internal/room/loopback"
	"github.com/contain/contain/internal/room/overlay"
	"github.com/contain/contain/internal/test/jobtest"
)

var (
	unentitledMac = Mac{NoClient: "no entitlement"}
	olderMac      = Mac{}
	newerMac      = Mac{Descendants: true, FailClosed: true}
	sandboxedMac  = Mac{NoSeatbelt: "profiles do not nest"}
)

func policyOf(t *testing.T, specs ...string) *policy.Policy {
	wishes := policy.WishesFor(grant.MustParse(specs...).Facets(), policy.RoleUser, "", false)
	p, _, err := policy.Anchor(wishes, policy.DenyLinks, resolve.Find, nil)
	require.NoError(t, err)
	return p
}

func TestDarwinRefusesOrNamesWhatItCannotEnforce(t *testing.T) {
	type wanted struct {
		mode          plan.Mode
		own, children *policy.Policy
	}
	want := func(mode plan.Mode, specs ...string) wanted { return wanted{mode, policyOf(t, specs...), nil} }
	narrowed := func(w wanted, specs ...string) wanted {
		w.children = policyOf(t, specs...)
		return w
	}
	const alone = "hard links that were already there, the end of processes that detach"
	for name, c := range map[string]struct {
		host    Mac
		wanted  wanted
		refusal string
		mode    plan.Mode
		named   []string // one for each warning
	}{
		"alone": {
			unentitledMac, want(plan.Default, "exec:full"),
			"", plan.KernelOnly, []string{alone},
		},
		"alone, fast": {
			unentitledMac, want(plan.Fast),
			"", plan.KernelOnly, []string{"starting again"},
		},
		"alone, allowlist": {
			unentitledMac, want(plan.Default, "exec:allowlist:git"),
			"", plan.KernelOnly, []string{"argv[0]"},
		},
		"alone, exact": {
			unentitledMac, want(plan.Default, "exec:argv-exact:git status"),
			"git status\" needs Endpoint Security, which is not active: no entitlement", "", nil,
		},
		"alone, exact, covered": {
			unentitledMac, want(plan.Default, "exec:argv-exact:git status", "exec:allowlist:git"),
			"", plan.KernelOnly, []string{"argv[0]"},
		},
		"alone, children": {
			unentitledMac, narrowed(want(plan.Default)),
			"--children needs Endpoint Security", "", nil,
		},
		"alone, learn": {
			unentitledMac, want(plan.Learn),
			"learn needs Endpoint Security", "", nil,
		},
		"alone, name": {
			unentitledMac, want(plan.Default, "net:connect:example.test:443"),
			"", plan.KernelOnly, []string{alone, "proxy variables"},
		},
		"alone by choice": {newerMac, want(plan.KernelOnly), "", plan.KernelOnly, []string{alone}},
		"alone by choice, argv": {
			newerMac, want(plan.KernelOnly, "exec:argv-exact:ls"),
			"--kernel-only was given", "", nil,
		},
		"client": {
			newerMac, want(plan.Default, "exec:argv-exact:git status"),
			"", plan.Default, nil,
		},
		"client, fast": {newerMac, want(plan.Fast), "", plan.Default, []string{"--fast"}},
		"client, fails open": {
			olderMac, want(plan.Default),
			"", plan.Default, []string{"fails open"},
		},
		"client, learn": {
			newerMac, want(plan.Learn),
			"", plan.Learn, []string{"nothing is enforced", "IP connections"},
		},
		"client, children": {
			newerMac, narrowed(want(plan.Default, "net:connect:*"), "net:connect:*"),
			"", plan.Default, []string{"stat"},
		},
		"client, children, net": {
			newerMac, narrowed(want(plan.Default, "net:connect:*"), "net:connect:*:443"),
			"give it to --children too", "", nil,
		},
		"name": {
			newerMac, want(plan.Default, "net:connect:example.test"),
			"", plan.Default, []string{"proxy variables"},
		},
		"address": {
			newerMac, want(plan.Default, "net:connect:192.0.2.1:80", "net:connect:*:443"),
			"", plan.Default, []string{"proxy variables"},
		},
		"address to listen on": {
			newerMac, want(plan.Default, "net:listen:192.0.2.1:80"),
			"net:listen:*:80", "", nil,
		},
		"name, covered": {
			newerMac, want(plan.Default, "net:connect:example.test:443", "net:connect:*:443"),
			"", plan.Default, nil,
		},
		"loopback": {
			newerMac, want(plan.Default, "net:connect:127.0.0.1:80"),
			"", plan.Default, []string{"every address"},
		},
		"listen": {
			newerMac, want(plan.Default, "net:listen:localhost:80"),
			"", plan.Default, []string{"other machines"},
		},
		"listen anywhere": {newerMac, want(plan.Default, "net:listen:*"), "", plan.Default, nil},
		"nested":          {sandboxedMac, want(plan.Default), "profiles do not nest", "", nil},
		"unknown mode":    {newerMac, want("other"), "unknown mode", "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := plan.Request{Mode: c.wanted.mode, Own: c.wanted.own, Children: c.wanted.children}
			p, err := plan.Make(c.host.Host(), r)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.mode, p.Mode)
			require.Len(t, p.Warnings, len(c.named))
			for i, text := range c.named {
				assert.Contains(t, p.Warnings[i].WithFlags, text)
			}
			assert.Len(t, p.Rows, len(inquiry.Operations))
			executeHolder := map[plan.Mode]plan.Holder{
				plan.KernelOnly: plan.Kernel, plan.Default: plan.Authorizer, plan.Learn: plan.Nobody,
			}[p.Mode]
			assert.Equal(t, string(executeHolder), p.HeldBy()[esauth.Execute])
			for _, row := range p.Rows {
				assert.False(t, p.Mode == plan.KernelOnly && row.Holder == plan.Authorizer, row.Operation)
			}
		})
	}
}

func TestRoomsAreRefusedOrQualified(t *testing.T) {
	guarded := func(kind pattern.Kind) job.Settings {
		return &guard.Settings{Rules: []job.Rule{{Kind: string(kind), Pattern: "name"}}}
	}
	private := &overlay.Settings{Private: []overlay.Private{{Dir: "/var"}}}
	for _, c := range []struct {
		room             job.Settings
		warning, refusal string
	}{
		{room: guarded(pattern.Protect), warning: "moved"},
		{room: guarded(pattern.Hide), warning: "does not look absent"},
		{room: guarded(pattern.ProtectGit), warning: "push -u"},
		{room: &loopback.Settings{Wanted: &job.Typed}, warning: "only lets the session listen"},
		{room: private, refusal: "--private is refused"},
	} {
		req := jobtest.Request(t, plan.Default, c.room)
		j, err := jobtest.PrepareIn(t, req, newerMac.Site(req, nil))
		if c.refusal != "" {
			assert.ErrorContains(t, err, c.refusal)
		} else if assert.NoError(t, err) {
			assert.Contains(t, fmt.Sprint(j.Plan.Warnings), c.warning)
		}
	}
}
