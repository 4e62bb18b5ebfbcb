package limits

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// These checks pass whether a control group or sampling enforces the limit. The tests of control groups repeat them.

// limiter returns a function that makes runners with the given limits, which write the fixture's result file.
func limiter(f *Fixture) func(flags ...string) Runner {
	return func(flags ...string) Runner { return f.Parent(append(flags, f.ResultFlag())...) }
}

// awaitSampling is a step that sleeps long enough for the limits to be sampled, however slow the machine is.
var awaitSampling = []any{"sleep", 60_000}

func checkMemoryLimit(t *testing.T, limited func(...string) Runner) {
	f := limited().F
	r := limited("--memory=200M").Probe(Steps([]any{"allocate", 2048}, awaitSampling)...).Exits(137)
	assert.Contains(t, r.Stderr, "the limit --memory 200M was reached")
	assert.Equal(t, "memory", f.Outcome().Limit)

	limited("--memory=200M").Probe("allocate", 100, "then", "sleep", 100).Succeeds()
	assert.Empty(t, f.Outcome().Limit)
	assert.Greater(t, f.Outcome().Usage.Peak, int64(100<<20))

	// The agent is the larger of the two.
	agent := f.WriteProgram("agent",
		"#!/bin/sh\n"+ProbePath+" allocate 2048 then sleep 60000; echo the tool ended with $?")
	r = limited("--memory=200M").Probe("allocate", 110, "then", "spawn", agent)
	assert.Contains(t, r.Stdout, "the tool ended with 137", "%v", r)
	assert.Equal(t, "memory", f.Outcome().Limit)
}

func checkProcessLimit(t *testing.T, limited func(...string) Runner) {
	f := limited().F
	r := limited("--processes=40").Probe(Steps([]any{"storm", 400}, awaitSampling)...)
	assert.NotZero(t, r.Status)
	assert.Contains(t, r.Stderr, "the limit --processes 40 was reached")
	assert.Equal(t, "processes", f.Outcome().Limit)
	limited("--processes=440").Probe("storm", 400, "then", "sleep", 100).Succeeds()
	assert.Empty(t, f.Outcome().Limit)
}

// checkProcessorLimit checks only an upper bound on processor time, which a busy machine cannot break.
func checkProcessorLimit(t *testing.T, limited func(...string) Runner) {
	limited("--cpus=0.2").Probe("burn", 2, 2000).Succeeds()
	usage := limited().F.Outcome().Usage
	assert.Less(t, usage.User+usage.System, 0.2*usage.Wall+0.7)
}

func TestMemoryLimitEndsTheOffender(t *testing.T) { checkMemoryLimit(t, limiter(NewFixture(t))) }
func TestProcessLimitStopsAStorm(t *testing.T)    { checkProcessLimit(t, limiter(NewFixture(t))) }
func TestProcessorLimitHolds(t *testing.T)        { checkProcessorLimit(t, limiter(NewFixture(t))) }

func TestMemoryLimitCountsEachKindOfMemoryOnce(t *testing.T) {
	f := NewFixture(t)
	for _, kind := range []string{"shared", "memfd", "/dev/shm/hog"} {
		limiter(f)("--memory=60M").Probe(Steps([]any{"allocate", 100, kind}, awaitSampling)...).Exits(137)
		assert.Equal(t, "memory", f.Outcome().Limit, kind)
	}
	limiter(f)("--memory=100M").Probe("allocate", 50, "then", "storm", 10, "then", "sleep", 200).Succeeds()
}

func TestChildSessionCanOnlyLowerALimit(t *testing.T) {
	f := NewFixture(t)
	hog := Steps([]any{"allocate", 150}, awaitSampling)
	parent := f.Parent("--memory=100M", RW(f.Root+"/logs"))
	r := parent.Nest("--memory=1G", f.ResultFlag()).Probe(hog...).Exits(137)
	assert.Contains(t, r.Stderr, "can only lower a limit")
	assert.Equal(t, "memory", f.Outcome().Limit)

	profile := f.Write(f.Decoy+"/limits.toml", "version = 1\nmemory = \"50M\"\nprocesses = 100\ncpus = 1\n")
	r = limiter(f)("--memory=1G", RO(profile)).Nest("-p", profile).Probe(hog...).Exits(137)
	assert.Contains(t, r.Stderr, "the limit --memory 50M was reached")
	assert.Regexp(t, "limits are held by sampling every 20ms, since .*: memory can overshoot", r.Stderr)
	assert.Empty(t, f.Outcome().Limit, "the parent's own was not reached")
	assert.Regexp(t, `^\d+$`, f.Parent(RO(profile)).Nest("-p", profile).Probe("status", "Cpus_allowed_list").Value())

	settings := f.Contain("-p", profile, "--memory=1G").DryRun("true")
	assert.Regexp(t, `limit memory 1G \(.*\) grant\n limit processes 100 \(.*\) `+profile, settings)
}

func TestLimitsThatMakeNoSenseAreRefused(t *testing.T) {
	f := NewFixture(t)
	for flag, message := range map[string]string{
		"--memory=200": "no unit is in bytes", "--memory=lots": "a size is", "--memory=0": "a size is",
		"--processes=0": "above 0", "--processes=1.5": "whole",
		"--cpus=-1": "above 0", "--cpus=NaN": "above 0", "--cpus=0.001": "from 0.01",
		"--profile=" + f.Write("bad.toml", "version = 1\nprocesses = true\n"): "bad.toml:2: processes must be",
	} {
		assert.Contains(t, f.Contain(flag).Probe("getpid").Exits(125).Stderr, message, flag)
	}
}
