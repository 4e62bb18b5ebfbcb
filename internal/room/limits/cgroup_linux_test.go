package limits

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGroupIsOnlyEverMadeInsideTheCallersOwn(t *testing.T) {
	slice := t.TempDir()
	unit := slice + "/unit"
	require.NoError(t, os.Mkdir(unit, 0o755))
	set := func(dir, name, text string) { require.NoError(t, os.WriteFile(dir+"/"+name, []byte(text), 0o644)) }
	self, limits := strconv.Itoa(os.Getpid()), Limits{Processes: 500}
	set(slice, "cgroup.procs", "")
	set(slice, "cgroup.subtree_control", "memory pids")
	set(unit, "cgroup.controllers", "memory pids")

	set(unit, "cgroup.procs", "1\n"+self)
	assert.Equal(t, site{}, findSite(unit, limits), "there is room beside the unit, but none inside")

	set(unit, "cgroup.procs", self)
	want := site{parent: unit, enforces: []string{ProcessesLimit}, mustLeave: true}
	assert.Equal(t, want, findSite(unit, limits))
}
