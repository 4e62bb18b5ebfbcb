package job_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/test/jobtest"
	"github.com/contain/contain/session"
)

// probe is a room that logs its steps, and can fail at one of them.
type probe struct {
	job.Base
	name, failsAt string
	needs         plan.Needs
	log           *[]string
}

func (p *probe) step(name string) error {
	*p.log = append(*p.log, p.name+"."+name)
	if name == p.failsAt {
		return errors.New(p.name + " failed")
	}
	return nil
}

func (p *probe) Open(j *job.Job) (job.Room, error) {
	p.Job = j
	return p, p.step("open")
}

func (p *probe) Attach(*session.Session) error { return p.step("attach") }
func (p *probe) Needs(bool) plan.Needs         { return p.needs }
func (p *probe) Ready() error                  { return p.step("ready") }
func (p *probe) Stop()                         { _ = p.step("stop") }
func (p *probe) Close()                        { _ = p.step("close") }

func TestRoomsCloseBackwardsWhicheverStepFails(t *testing.T) {
	for failsAt, want := range map[string]string{
		"open":   "a.open b.open a.stop a.close",
		"attach": "a.open b.open a.attach b.attach b.stop a.stop b.close a.close",
		"ready":  "a.open b.open a.attach b.attach a.ready b.ready b.stop a.stop b.close a.close",
	} {
		var log []string
		a, b := &probe{name: "a", log: &log}, &probe{name: "b", failsAt: failsAt, log: &log}
		req := jobtest.Request(t, plan.Default, a, b)
		req.TempDir = true
		_, err := jobtest.Prepare(t, req, nil)
		assert.EqualError(t, err, "b failed")
		assert.Equal(t, want, strings.Join(log, " "))
		require.NotEmpty(t, a.TempDir)
		assert.NoDirExists(t, a.TempDir)
	}
}

func TestPlanIsTheUnionOfTheNeeds(t *testing.T) {
	changes := &probe{needs: plan.PerformsChanges, log: new([]string)}
	opens := &probe{needs: plan.SeesOpens, log: new([]string)}
	alone := jobtest.MustPrepare(t, jobtest.Request(t, plan.Fast, changes), nil)
	assert.Empty(t, jobtest.TrappedReads(alone))
	both := jobtest.MustPrepare(t, jobtest.Request(t, plan.Fast, changes, opens), nil)
	assert.Equal(t, "fd", jobtest.TrappedReads(both))
	assert.True(t, both.Session.Policy.Performs.Changes)
}

func TestUnmetNeedRefusesTheRunEvenIfTheRoomHasNoWordsForIt(t *testing.T) {
	room := &probe{needs: plan.SeesStats, log: new([]string)}
	_, err := jobtest.Prepare(t, jobtest.Request(t, plan.KernelOnly, room), nil)
	assert.ErrorContains(t, err, "cannot be enforced")

	fast := jobtest.MustPrepare(t, jobtest.Request(t, plan.Fast), nil)
	_, err = jobtest.Prepare(t, jobtest.Request(t, plan.Default, room), fast)
	assert.ErrorContains(t, err, "cannot be enforced")

	full := jobtest.MustPrepare(t, jobtest.Request(t, plan.Default), nil)
	_, err = jobtest.Prepare(t, jobtest.Request(t, plan.Default, room), full)
	assert.NoError(t, err)
}

func TestQueryGoesToTheNearestJobWithTheTopic(t *testing.T) {
	var jobs [3]*job.Job
	var parent *job.Job
	for i := range jobs {
		jobs[i] = jobtest.MustPrepare(t, jobtest.Request(t, plan.Default), parent)
		parent = jobs[i]
	}
	answer := func(depth int, topic string) {
		jobs[depth].Answer(topic, func(*session.Session, []byte) (any, error) { return depth, nil })
	}
	answer(0, "outermost")
	answer(0, "both")
	answer(1, "both")
	answer(2, "innermost")
	for topic, want := range map[string]int{"outermost": 0, "both": 1, "innermost": 2} {
		reply, err := jobs[2].Narrowed().AnswererOf(topic)(nil, nil)
		require.NoError(t, err)
		assert.Equal(t, want, reply, topic)
	}
	assert.Nil(t, jobs[1].AnswererOf("innermost"))
}
