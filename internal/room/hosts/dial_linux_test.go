package hosts

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/linux/trap"
)

func TestTryInTurn(t *testing.T) {
	for name, c := range map[string]struct {
		// answers are those of the connects, in order. The host has two addresses.
		answers []error
		tried   string // a star marks a connect with no time limit
		want    error
	}{
		"the first answers":   {[]error{nil}, "1", nil},
		"the first refuses":   {[]error{unix.ECONNREFUSED, unix.EINPROGRESS}, "1 2*", unix.EINPROGRESS},
		"a family is missing": {[]error{unix.ECONNREFUSED, unix.ENETUNREACH}, "1 2*", unix.ECONNREFUSED},
		"the first is slow":   {[]error{trap.ErrSlow, unix.ECONNREFUSED, nil}, "1 2 1*", nil},
		"both are slow":       {[]error{trap.ErrSlow, trap.ErrSlow, trap.ErrSlow, nil}, "1 2 1 2*", nil},
		"a signal comes":      {[]error{unix.EINTR}, "1", unix.EINTR},
	} {
		var tried []string
		addrs := []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")}
		err := tryInTurn(addrs, func(addr netip.Addr, limit time.Duration) error {
			word := strings.TrimPrefix(addr.String(), "192.0.2.")
			if limit == 0 {
				word += "*"
			}
			tried = append(tried, word)
			return c.answers[len(tried)-1]
		})
		assert.Equal(t, c.want, err, name)
		assert.Equal(t, c.tried, strings.Join(tried, " "), name)
	}
	assert.Equal(t, unix.ENETUNREACH, tryInTurn(nil, nil))
}

func TestHookGivesGrantedAndAdmittedNamesPlaceholderAddresses(t *testing.T) {
	s := prepare(t, nil, []string{"a.test"}, "net:connect:granted.test").Session
	hook := seccomp.HooksOf(s).Hosts.(dialer)
	assert.Contains(t, hook.ResolverFile(s.Policy, "/etc/hosts"), "127.77.0.1 granted.test")
	for name, want := range map[string]string{"granted.test": "127.77.0.1", "x.a.test": "127.78.0.0"} {
		addrs, exists := hook.Lookup(s, name)
		require.True(t, exists)
		assert.Equal(t, want, addrs[0].String())
		assert.Equal(t, name, hook.Name(addrs[1]))
	}
}
