package landlock

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAClaimedVersionIsLoweredToOneThatWorks(t *testing.T) {
	assert.Equal(t, Scopes, Scopes.newest(func(Scope) bool { return true }))
	assert.Equal(t, DeviceIoctl, Scopes.newest(func(s Scope) bool { return !s.Signals }))
	assert.Equal(t, Truncate, UnixSockets.newest(func(s Scope) bool { return !s.TCP }))
	assert.Less(t, Scopes.newest(func(Scope) bool { return false }), Refer)
}
