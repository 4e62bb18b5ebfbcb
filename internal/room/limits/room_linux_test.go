package limits

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/test/jobtest"
)

func TestEachLimitHasTheOriginOfItsLowestValue(t *testing.T) {
	var s Settings
	s.Lower(Limits{Memory: 2 << 20, Processes: 5}, job.Source{Origin: "profile"})
	s.Lower(Limits{Memory: 1 << 20, Processes: 9}, job.Typed)
	assert.Equal(t, Limits{Memory: 1 << 20, Processes: 5}, s.Limits)
	assert.Equal(t, map[string]job.Text{MemoryLimit: job.Typed.Origin, ProcessesLimit: "profile"}, s.Origins)
}

func TestChildSessionCanOnlyLowerALimit(t *testing.T) {
	within := func(parent *job.Job, limits Limits) *job.Job {
		return jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, &Settings{Limits: limits}), parent)
	}
	outermost := within(nil, Limits{Memory: 8 << 20, Processes: 10})
	assert.Len(t, jobtest.Described(outermost), 2)
	between := within(outermost, Limits{})
	assert.Empty(t, jobtest.Described(between))
	assert.NotContains(t, jobtest.Warnings(between), "limit")

	child := within(between, Limits{Memory: 16 << 20, Processes: 5})
	want := "limit processes 5 (sampled: processes can overshoot by about 100 for each busy processor)"
	assert.Equal(t, []string{want}, jobtest.Described(child))
	assert.Contains(t, jobtest.Warnings(child), "can only lower a limit")
	assert.Contains(t, jobtest.Warnings(child), SamplingWarning+" every 20ms, since a child session has no control")
}

func TestFractionOfAProcessorIsRoundedUpOnATerminal(t *testing.T) {
	parent := jobtest.MustPrepare(t, jobtest.Grant(jobtest.Request(t, plan.Default), "pty:on"), nil)
	req := jobtest.Grant(jobtest.Request(t, plan.Default, &Settings{Limits: Limits{CPUs: 1.5}}), "pty:on")
	assert.Contains(t, jobtest.Warnings(jobtest.MustPrepare(t, req, parent)), "cpus is rounded up to 2")
}

func TestLimitsThatAreRefused(t *testing.T) {
	for cause, limits := range map[string]Limits{"1M": {Memory: 1}, "4194304": {Processes: -1}, "0.01": {CPUs: 0.001}} {
		_, err := jobtest.Prepare(t, jobtest.Request(t, plan.Default, &Settings{Limits: limits}), nil)
		require.ErrorContains(t, err, cause)
	}
	_, err := jobtest.PrepareIn(t, jobtest.Request(t, plan.Default, &Settings{Limits: Limits{CPUs: 1}}), jobtest.OnMac)
	require.ErrorContains(t, err, "macOS has no way")
	_, err = jobtest.PrepareIn(t, jobtest.Request(t, plan.Default, new(Settings)), jobtest.OnMac)
	assert.NoError(t, err)
}
