package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/policy"
)

func TestPrivateDirectoryIsRefusedWhereLookupsGoUnseen(t *testing.T) {
	own := policyOf(t, "fs:rw:/store")
	own.AddStandIn(policy.StandIn{Dir: "/tmp", Store: "/store"})
	for _, mode := range []Mode{Default, Fast} {
		p, err := Make(linux(newestABI), mode, own, nil)
		require.NoError(t, err)
		assert.True(t, p.Traps.Reads && p.Traps.Stat && p.Traps.Names, mode)
	}
	_, err := Make(linux(newestABI), KernelOnly, own, nil)
	require.ErrorContains(t, err, "--kernel-only")
	_, err = Make(newerMac, Default, own, nil)
	require.ErrorContains(t, err, "--private is refused")
	_, err = planFor(t, newestABI, Fast).Child(own, nil)
	require.ErrorContains(t, err, "leave out --fast")
	_, err = planFor(t, newestABI, Default).Child(own, nil)
	require.NoError(t, err)
}

func TestLoopbackIsRefusedOrQualifiedWithoutLinuxsAuthorizer(t *testing.T) {
	own := policyOf(t)
	own.Loopback = true
	_, err := Make(linux(newestABI), KernelOnly, own, nil)
	require.ErrorContains(t, err, "--loopback needs the authorizer")
	p, err := Make(newerMac, Default, own, nil)
	require.NoError(t, err)
	require.Len(t, p.Warnings, 1)
	assert.Contains(t, p.Warnings[0], "only lets the session listen")
}
