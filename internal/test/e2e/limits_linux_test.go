package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// These hold whether a control group or sampling does the holding. The tests of control groups repeat them.

func (f *fixture) limited(flags ...string) runner { return f.parent(append(flags, f.resultFlag())...) }

// dawdle gives sampling its turn, however slow the machine.
var dawdle = []any{"sleep", 60_000}

func checkMemoryLimit(t *testing.T, limited func(...string) runner) {
	f := limited().f
	r := limited("--memory=200M").probe(steps([]any{"allocate", 2048}, dawdle)...).exits(137)
	assert.Contains(t, r.stderr, "the limit --memory 200M was reached")
	assert.Equal(t, "memory", f.outcome().Limit)

	limited("--memory=200M").probe("allocate", 100, "then", "sleep", 100).succeeds()
	assert.Empty(t, f.outcome().Limit)
	assert.Greater(t, f.outcome().Usage.Peak, int64(100<<20))

	// The agent is the larger of the two.
	agent := f.writeProgram("agent", "#!/bin/sh\n"+probePath+" allocate 2048 then sleep 60000; echo the tool ended with $?")
	r = limited("--memory=200M").probe("allocate", 110, "then", "spawn", agent)
	assert.Contains(t, r.stdout, "the tool ended with 137", "%v", r)
	assert.Equal(t, "memory", f.outcome().Limit)
}

func checkProcessLimit(t *testing.T, limited func(...string) runner) {
	f := limited().f
	r := limited("--processes=40").probe(steps([]any{"storm", 400}, dawdle)...)
	assert.NotZero(t, r.status)
	assert.Contains(t, r.stderr, "the limit --processes 40 was reached")
	assert.Equal(t, "processes", f.outcome().Limit)
	limited("--processes=440").probe("storm", 400, "then", "sleep", 100).succeeds()
	assert.Empty(t, f.outcome().Limit)
}

// checkProcessorLimit has an upper bound alone, which a busy machine cannot break.
func checkProcessorLimit(t *testing.T, limited func(...string) runner) {
	limited("--cpus=0.2").probe("burn", 2, 2000).succeeds()
	usage := limited().f.outcome().Usage
	assert.Less(t, usage.User+usage.System, 0.2*usage.Wall+0.7)
}

func TestMemoryLimitEndsTheOffender(t *testing.T) { checkMemoryLimit(t, newFixture(t).limited) }
func TestProcessLimitStopsAStorm(t *testing.T)    { checkProcessLimit(t, newFixture(t).limited) }
func TestProcessorLimitHolds(t *testing.T)        { checkProcessorLimit(t, newFixture(t).limited) }

func TestMemoryLimitCountsEachKindOfMemoryOnce(t *testing.T) {
	f := newFixture(t)
	for _, kind := range []string{"shared", "memfd", "/dev/shm/hog"} {
		f.limited("--memory=60M").probe(steps([]any{"allocate", 100, kind}, dawdle)...).exits(137)
		assert.Equal(t, "memory", f.outcome().Limit, kind)
	}
	f.limited("--memory=100M").probe("allocate", 50, "then", "storm", 10, "then", "sleep", 200).succeeds()
}

func TestChildSessionCanOnlyLowerALimit(t *testing.T) {
	f := newFixture(t)
	hog := steps([]any{"allocate", 150}, dawdle)
	parent := f.parent("--memory=100M", rw(f.root+"/logs"))
	r := parent.nest("--memory=1G", f.resultFlag()).probe(hog...).exits(137)
	assert.Contains(t, r.stderr, "can only lower a limit")
	assert.Equal(t, "memory", f.outcome().Limit)

	profile := f.write(f.decoy+"/limits.toml", "version = 1\nmemory = \"50M\"\nprocesses = 100\ncpus = 1\n")
	r = f.limited("--memory=1G", ro(profile)).nest("-p", profile).probe(hog...).exits(137)
	assert.Contains(t, r.stderr, "the limit --memory 50M was reached")
	assert.Regexp(t, "limits are held by sampling every 20ms, since .*: memory can overshoot", r.stderr)
	assert.Empty(t, f.outcome().Limit, "the parent's own was not reached")
	assert.Regexp(t, `^\d+$`, f.parent(ro(profile)).nest("-p", profile).probe("status", "Cpus_allowed_list").value())

	settings := f.contain("-p", profile, "--memory=1G").dryRun("true")
	assert.Regexp(t, `limit memory 1G \(.*\) grant\n limit processes 100 \(.*\) `+profile, settings)
}

func TestLimitsThatMakeNoSenseAreRefused(t *testing.T) {
	f := newFixture(t)
	for flag, message := range map[string]string{
		"--memory=200": "no unit is in bytes", "--memory=lots": "a size is", "--memory=0": "a size is", "--processes=0": "above 0", "--processes=1.5": "whole",
		"--cpus=-1": "above 0", "--cpus=NaN": "above 0", "--cpus=0.001": "from 0.01",
		"--profile=" + f.write("bad.toml", "version = 1\nprocesses = true\n"): "bad.toml:2: processes must be",
	} {
		assert.Contains(t, f.contain(flag).probe("getpid").exits(125).stderr, message, flag)
	}
}
