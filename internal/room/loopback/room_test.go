package loopback

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/test/jobtest"
)

func request(t *testing.T, mode plan.Mode) *job.Request {
	return jobtest.Request(t, mode, &Settings{Wanted: &job.Typed})
}

func TestSessionMayListenOnLoopback(t *testing.T) {
	j := jobtest.MustPrepare(t, request(t, plan.Default), nil)
	assert.Equal(t, []string{"loopback "}, jobtest.Described(j))
	assert.True(t, j.Session.Policy.NarrowsToLoopback(grant.Endpoint{Host: "0.0.0.0", Port: 80}))
	assert.False(t, j.Session.Policy.NarrowsToLoopback(grant.Endpoint{Host: "192.0.2.1", Port: 80}))
	_, mayConnect := j.Session.Policy.AllowsNet(grant.Connect, grant.Endpoint{Host: "localhost", Port: 80})
	assert.False(t, mayConnect)
}

func TestKernelOnlyIsRefused(t *testing.T) {
	_, err := jobtest.Prepare(t, request(t, plan.KernelOnly), nil)
	assert.ErrorContains(t, err, "needs the authorizer")
}

func TestChildSessionHasLoopbackOnlyIfItsParentHas(t *testing.T) {
	with := jobtest.MustPrepare(t, request(t, plan.Default), nil)
	assert.True(t, jobtest.MustPrepare(t, request(t, plan.Default), with).Session.Policy.Loopback)

	without := jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, new(Settings)), nil)
	child := jobtest.MustPrepare(t, request(t, plan.Default), without)
	assert.False(t, child.Session.Policy.Loopback)
	assert.Empty(t, jobtest.Described(child))
	assert.Contains(t, jobtest.Warnings(child), "--loopback is narrowed")
}
