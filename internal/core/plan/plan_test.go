package plan

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
)

// newestABI is one past the newest that has been run, which must plan the same.
const newestABI = 12

var modes = []Mode{Default, Fast, KernelOnly, Learn}

func linux(abi landlock.ABI) Host { return Host{OS: "linux", Landlock: abi} }

// policyOf anchors specs to directories that are made up.
func policyOf(t *testing.T, specs ...string) *policy.Policy {
	t.Helper()
	var wishes []policy.Wish
	for _, facet := range grant.MustParse(specs...).Facets() {
		wishes = append(wishes, policy.Wish{Entry: policy.Entry{Facet: facet}})
	}
	p, _, err := policy.Anchor(wishes, policy.DenyLinks, func(path string) (*resolve.Object, error) {
		return resolve.Known(path, resolve.Stat{Mode: syscall.S_IFDIR}), nil
	}, nil)
	require.NoError(t, err)
	return p
}

func planFor(t *testing.T, abi landlock.ABI, mode Mode, specs ...string) *Plan {
	t.Helper()
	p, err := Make(linux(abi), Request{Mode: mode, Own: policyOf(t, specs...)})
	require.NoError(t, err)
	return p
}

func TestLinuxHoldersForEveryABIAndMode(t *testing.T) {
	// The initials of the holders, in the order of modes.
	want := map[esauth.Operation]string{
		esauth.Read: "kkkn", esauth.DirectoryEnumerate: "kkkn", esauth.Write: "kkkn", esauth.Create: "kkkn",
		esauth.Delete: "kkkn", esauth.Rename: "kkkn", esauth.Link: "kkkn", esauth.Unknown: "kkkn", esauth.PTY: "kkkn",
		esauth.MetadataWrite: "aann", esauth.MetadataRead: "annn", esauth.Open: "annn",
		esauth.Execute: "aakn", esauth.Connect: "aakn", esauth.Listen: "aakn",
	}
	for abi := landlock.ABI(2); abi <= newestABI; abi++ {
		if want[esauth.Signal] = "aann"; abi >= 6 {
			want[esauth.Signal] = "kkkn"
		}
		got := map[esauth.Operation]string{}
		for _, mode := range modes {
			p := planFor(t, abi, mode)
			assert.Equal(t, mode, p.Mode)
			assert.Equal(t, mode == Learn, len(p.Warnings) > 0, "ABI %d, %s", abi, mode)
			for _, row := range p.Rows {
				got[row.Operation] += string(row.Holder[:1])
			}
		}
		assert.Equal(t, want, got, "ABI %d", abi)
	}
}

func TestLinuxHostThatFallsShortIsRefused(t *testing.T) {
	noAuthorizer := Host{OS: "linux", Landlock: 6, NoAuthorizer: "the cause"}
	for _, c := range []struct {
		host    Host
		except  Mode
		message string
	}{
		{linux(0), Learn, "no Landlock.*5.19"},
		{linux(1), Learn, "too old.*5.19"},
		{noAuthorizer, KernelOnly, "the cause.*--kernel-only"},
	} {
		for _, mode := range modes {
			if _, err := Make(c.host, Request{Mode: mode, Own: policyOf(t)}); mode == c.except {
				assert.NoError(t, err)
			} else {
				assert.Regexp(t, c.message, fmt.Sprint(err), "%v, %s", c.host, mode)
			}
		}
	}
	_, err := Make(linux(6), Request{Mode: "other", Own: policyOf(t)})
	assert.ErrorContains(t, err, "unknown mode")
}

func TestFastTrapsOpensOnlyToServeNames(t *testing.T) {
	for specs, trapsOpens := range map[string]bool{
		"": false, "net:connect:localhost net:connect:192.0.2.1": false, "net:connect:* net:connect:a.test": false,
		"net:connect:a.test": true, "net:listen:a.test": true, "net:connect:*:443": true,
	} {
		p := planFor(t, newestABI, Fast, strings.Fields(specs)...)
		assert.Equal(t, Traps{Any: true, Reads: trapsOpens, OpenHow: true}, p.Traps, specs)
		// With opens trapped, only stat is enforced less well than by default.
		for _, row := range planFor(t, newestABI, Default).Rows {
			differs := row.Operation == esauth.MetadataRead || !trapsOpens && row.Operation.IsRead()
			assert.Equal(t, differs, row != *p.Row(row.Operation), "%s: %s", specs, row.Operation)
		}
	}
	own, children := policyOf(t, "net:connect:*"), policyOf(t, "net:connect:a.test")
	p, err := Make(linux(newestABI), Request{Mode: Fast, Own: own, Children: children})
	require.NoError(t, err)
	assert.True(t, p.Traps.Reads, "the children name a host")
}

func childOf(t *testing.T, parent *Plan, own *policy.Policy) *Plan {
	child, err := parent.Child(Request{Own: own})
	require.NoError(t, err)
	return child
}

func TestChildHasTheTrapsOfTheOutermostSession(t *testing.T) {
	named := policyOf(t, "net:connect:a.test", "pty:on")
	trapping := planFor(t, newestABI, Fast, "net:connect:a.test")
	trapping.isChild = true
	assert.Equal(t, trapping, childOf(t, trapping, policyOf(t)))

	child := childOf(t, planFor(t, newestABI, Fast, "net:connect:*"), named)
	assert.False(t, child.Traps.Reads)
	assert.True(t, child.Terminal)
	assert.Contains(t, fmt.Sprint(child.Warnings), "will not resolve")

	learning := planFor(t, newestABI, Learn)
	child = childOf(t, learning, policyOf(t))
	assert.False(t, child.Learning)
	assert.Empty(t, child.Warnings)
	assert.Equal(t, planFor(t, newestABI, Default).Rows, child.Rows)
	assert.Equal(t, Nobody, learning.Row(esauth.Read).Holder, "the parent's plan is unchanged")
}
