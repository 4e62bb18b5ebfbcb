package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/linux/landlock"
)

// newestABI is one past the newest that has been run, which must plan the same.
const newestABI = 12

var modes = []Mode{Default, Fast, KernelOnly, Learn}

func linux(abi landlock.ABI) Host { return Host{OS: "linux", Landlock: abi} }

func planFor(t *testing.T, abi landlock.ABI, mode Mode) Plan {
	t.Helper()
	p, err := Make(linux(abi), Wanted{Mode: mode})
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
			assert.Equal(t, mode == KernelOnly || mode == Learn, len(p.Warnings) > 0, "ABI %d, %s", abi, mode)
			for _, row := range p.Rows {
				got[row.Operation] += string(row.Holder[:1])
			}
		}
		assert.Equal(t, want, got, "ABI %d", abi)

		warnings := strings.Join(planFor(t, abi, KernelOnly).Warnings, "\n")
		assert.Equal(t, abi < 6, strings.Contains(warnings, "signals"), "ABI %d", abi)
		assert.Equal(t, abi < 3, strings.Contains(warnings, "truncate"), "ABI %d", abi)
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
			if _, err := Make(c.host, Wanted{Mode: mode}); mode == c.except {
				assert.NoError(t, err)
			} else {
				assert.Regexp(t, c.message, fmt.Sprint(err), "%v, %s", c.host, mode)
			}
		}
	}
	_, err := Make(linux(6), Wanted{Mode: "other"})
	assert.ErrorContains(t, err, "unknown mode")
}

func TestKernelOnlyTakesWholeFacetsOrNone(t *testing.T) {
	for specs, refused := range map[string]bool{
		"fs:rw:/a pty:on": false, "exec:full net:connect:* net:listen:*": false,
		"exec:full exec:allowlist:git": false, "net:connect:* net:connect:a.test": false,
		"exec:allowlist:git": true, "exec:argv-exact:git": true, "net:connect:a.test": true, "net:connect:*:443": true,
		"net:listen:localhost": true, "net:connect:* net:listen:*:80": true,
	} {
		_, err := Make(linux(6), Wanted{Mode: KernelOnly, Grant: grant.MustParse(strings.Fields(specs)...)})
		assert.Equal(t, refused, err != nil, "%s: %v", specs, err)
	}
	for _, wanted := range []Wanted{{Mode: KernelOnly, Children: true}, {Mode: KernelOnly, Socket: "/s"}} {
		_, err := Make(linux(6), wanted)
		assert.ErrorContains(t, err, "needs the authorizer")
	}
}

func TestLinuxGapsCloseAsLandlockGrows(t *testing.T) {
	for abi, count := range map[landlock.ABI]int{0: 1, 1: 1, 2: 3, 3: 2, 4: 2, 5: 1, 6: 0, newestABI: 0} {
		assert.Len(t, Gaps(linux(abi)), count, "ABI %d", abi)
	}
}
