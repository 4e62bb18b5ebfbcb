package seccomp

import (
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/landlock"
)

// absentCalls are meant to fail with ENOSYS.
var absentCalls = strings.Fields(`
	CLONE3 IO_URING_SETUP IO_URING_ENTER IO_URING_REGISTER
	SETXATTRAT GETXATTRAT LISTXATTRAT REMOVEXATTRAT FILE_GETATTR FILE_SETATTR STATMOUNT LISTMOUNT LISTNS
	` + removedFromLinux)

const removedFromLinux = `NFSSERVCTL LOOKUP_DCOOKIE _SYSCTL CREATE_MODULE GET_KERNEL_SYMS QUERY_MODULE GETPMSG PUTPMSG
	AFS_SYSCALL TUXCALL SECURITY EPOLL_CTL_OLD EPOLL_WAIT_OLD VSERVER ARCH_SPECIFIC_SYSCALL`

// callsOf returns the system calls that package unix knows for an architecture.
func callsOf(t *testing.T, arch string) map[string]int {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	require.NoError(t, err)
	source, err := os.ReadFile(strings.TrimSpace(string(dir)) + "/zsysnum_linux_" + arch + ".go")
	require.NoError(t, err)
	calls := map[string]int{}
	for _, match := range regexp.MustCompile(`SYS_(\w+) += (\d+)`).FindAllStringSubmatch(string(source), -1) {
		calls[match[1]], _ = strconv.Atoi(match[2])
	}
	require.Greater(t, len(calls), 300)
	return calls
}

// A newer golang.org/x/sys brings new calls, and with them a failure here.
func TestEveryCallIsClassified(t *testing.T) {
	host := plan.Host{OS: "linux", Landlock: landlock.UnixSockets}
	p, err := plan.Make(host, plan.Request{Mode: plan.Default, Own: new(policy.Policy)})
	require.NoError(t, err)
	source := New(Config{Plan: p})
	listed := slices.Concat(untrapped, untrappedLegacy)
	for name, number := range callsOf(t, runtime.GOARCH) {
		isMissing := number > lastReviewed || reflect.DeepEqual(source.server.Table[number].Rule, missing)
		assert.Equal(t, slices.Contains(absentCalls, name), isMissing,
			"%s must be trapped, or listed in untrapped or in absentCalls", name)
		if slices.Contains(listed, number) {
			assert.Zero(t, source.server.Table[number], "%s is listed as untrapped, and has a rule", name)
		}
	}
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(listed))), len(listed), "a call is listed twice")
}

// The test above runs on one architecture. It stands for arm64 too if that has no call
// of its own, and if none of its calls is classified in the file for amd64.
func TestArm64SharesItsClassification(t *testing.T) {
	legacy, err := os.ReadFile("table_linux_amd64.go")
	require.NoError(t, err)
	amd64 := callsOf(t, "amd64")
	for name := range callsOf(t, "arm64") {
		if !slices.Contains(absentCalls, name) {
			assert.Contains(t, amd64, name)
			assert.NotContains(t, string(legacy), "SYS_"+name+",")
		}
	}
}
