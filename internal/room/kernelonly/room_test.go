package kernelonly

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/test/jobtest"
)

func prepare(t *testing.T, abi landlock.ABI, req *job.Request) (*job.Job, error) {
	find := func(path string) (*resolve.Object, error) {
		if path == "/a.sock" {
			return resolve.Known(path, resolve.Stat{Mode: syscall.S_IFSOCK}), nil
		}
		return resolve.Find(path)
	}
	return jobtest.PrepareIn(t, req, job.Site{Host: plan.Host{OS: "linux", Landlock: abi}, Find: find})
}

func requestFor(t *testing.T, specs string) *job.Request {
	return jobtest.Grant(jobtest.Request(t, plan.KernelOnly, new(Settings)), strings.Fields(specs)...)
}

func TestWholeFacetsAreTakenOrNone(t *testing.T) {
	for specs, isRefused := range map[string]bool{
		"fs:rw:/tmp pty:on": false, "exec:full net:connect:* net:listen:*": false,
		"exec:full exec:allowlist:/bin/sh": false, "net:connect:* net:connect:a.test": false,
		"exec:allowlist:/bin/sh": true, "exec:argv-exact:/bin/sh": true, "fs:rw:/a.sock": true,
		"net:connect:a.test": true, "net:connect:*:443": true,
		"net:listen:localhost": true, "net:connect:* net:listen:*:80": true,
	} {
		if _, err := prepare(t, 6, requestFor(t, specs)); isRefused {
			assert.ErrorContains(t, err, "needs the authorizer", specs)
		} else {
			assert.NoError(t, err, specs)
		}
	}
	narrowed := requestFor(t, "")
	narrowed.NarrowChildren = true
	_, err := prepare(t, 6, narrowed)
	assert.ErrorContains(t, err, "needs the authorizer")
}

func TestWarningsNameWhatAnOlderLandlockLacks(t *testing.T) {
	for abi := landlock.Refer; abi <= jobtest.Linux.Landlock; abi++ {
		j, err := prepare(t, abi, requestFor(t, ""))
		require.NoError(t, err)
		warnings := fmt.Sprint(j.Plan.Warnings)
		assert.Equal(t, abi < 6, strings.Contains(warnings, "signals"), "ABI %d", abi)
		assert.Equal(t, abi < 3, strings.Contains(warnings, "truncate"), "ABI %d", abi)
	}
}

func TestPlanOpensNothingWithoutTheRoom(t *testing.T) {
	req := requestFor(t, "exec:full net:connect:*")
	req.Rooms = nil
	j, err := prepare(t, 6, req)
	require.NoError(t, err)
	assert.Zero(t, j.Plan.Open)
}
