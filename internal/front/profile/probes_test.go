package profile

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSystemProbesAreValid(t *testing.T) {
	set, err := Load([]Reference{{Name: "system"}}, Run{Dir: t.TempDir(), Project: t.TempDir()})
	require.NoError(t, err)
	assert.Equal(t, SystemProbes(), set.Probes)
}

func TestProbeMatches(t *testing.T) {
	p, err := parseProbe("read /made by/*.d by a*, b")
	require.NoError(t, err)
	assert.True(t, p.Matches(ReadProbe, "/made by/x.d/deep/file", "awk"))
	assert.True(t, p.Matches(ReadProbe, "/made by/x.d", "b"))
	assert.False(t, p.Matches(ReadProbe, "/made by/x.d", "c"))
	assert.False(t, p.Matches(WriteProbe, "/made by/x.d", "b"))
	assert.False(t, p.Matches(ReadProbe, "/made by", "b"))
	for _, text := range []string{"read", "execute /bin/sh", "/etc/x"} {
		_, err := parseProbe(text)
		assert.ErrorContains(t, err, "KIND TARGET", text)
	}
}
