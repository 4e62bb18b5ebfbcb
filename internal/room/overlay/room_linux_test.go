package overlay

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/test/jobtest"
	"github.com/contain/contain/session"
)

const files = "home/project/file home/deep/er/notes home/.tool/ target/ user/a/b cache/"

// lasting asks for a private home, whose target is top/target.
func lasting(top string) *Settings {
	home := Private{Dir: job.Text(top + "/home"), Store: job.Text(top + "/target"), Source: job.Typed}
	return &Settings{Private: []Private{home}}
}

func temporary(dir string) *Settings {
	s := new(Settings)
	s.AddPrivate(dir, job.Typed)
	return s
}

func TestGrantedPathsShowThrough(t *testing.T) {
	top := jobtest.Tree(t, files)
	home, target := top+"/home", top+"/target"
	req := jobtest.Request(t, plan.Default, lasting(top))
	req.DryRun, req.Argv = false, job.Texts{"/bin/sh"}
	jobtest.Grant(req, "fs:rw:"+home+"/project", "fs:ro:"+home+"/deep/er/notes")
	p := jobtest.MustPrepare(t, req, nil).Session.Policy

	for _, c := range []struct{ path, next, want string }{
		{home, "", target},
		{home, ".tool", target},
		{home + "/.tool/a", "", target + "/.tool/a"},
		{home, "project", home},
		{target, "project", home},
		{home + "/project/file", "", home + "/project/file"},
		{home + "/deep/er", "other", target + "/deep/er"},
		{target + "/deep/er", "notes", home + "/deep/er"},
		{home + "ly", "", home + "ly"},
	} {
		assert.Equal(t, c.want, p.Locate(c.path, c.next), "%v", c)
	}
	assert.Equal(t, home+"/.tool", p.Name(target+"/.tool"))
	assert.Equal(t, target+"/project", p.Name(target+"/project"), "the session's name means the host's file")
	assert.Equal(t, top, p.Above(target))
	assert.Empty(t, p.Above(target+"/deep"))
	assert.ElementsMatch(t, []string{home + "/project", home + "/deep/er/notes"}, p.Mappings()[0].Shown())
	assert.DirExists(t, target+"/deep/er")
	assert.NoDirExists(t, target+"/project")
	assert.False(t, p.CanWrite(home+"/.tool"))
}

func TestAncestorDirectoriesInAStickyDirectoryStayTheHosts(t *testing.T) {
	top := jobtest.Tree(t, files)
	require.NoError(t, unix.Chmod(top+"/home", 0o1777))
	req := jobtest.Grant(jobtest.Request(t, plan.Default, lasting(top)), "fs:ro:"+top+"/home/deep/er/notes")
	p := jobtest.MustPrepare(t, req, nil).Session.Policy
	assert.Equal(t, top+"/home/deep/other", p.Locate(top+"/home/deep/other", ""))
	assert.Equal(t, top+"/target/other", p.Locate(top+"/home/other", ""))
}

func TestChildSessionHasItsParentsPrivateDirectories(t *testing.T) {
	top := jobtest.Tree(t, files+" target/.tool/ target/kept/")
	home, target := top+"/home", top+"/target"
	parent := jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, lasting(top)), nil)
	child := func(s *Settings, specs ...string) *job.Job {
		req := jobtest.Grant(jobtest.Request(t, plan.Default, s), specs...)
		req.TempBase = job.Text(target)
		return jobtest.MustPrepare(t, req, parent)
	}
	assert.Equal(t, target+"/a", child(new(Settings), "fs:rw:"+target).Session.Policy.Locate(home+"/a", ""))
	assert.Equal(t, home+"/a", child(new(Settings)).Session.Policy.Locate(home+"/a", ""), "it lacks the target")

	inner := child(temporary(target), "fs:ro:"+target+"/kept")
	assert.Equal(t, []string{"private " + home + " (ends with the session)"}, jobtest.Described(inner))
	assert.Equal(t, inner.TempDirs()[0]+"/a", inner.Session.Policy.Locate(home+"/a", ""))
	assert.Equal(t, target+"/kept/a", inner.Session.Policy.Locate(home+"/kept/a", ""))
}

func TestPlacingPrivateDirectories(t *testing.T) {
	top := jobtest.Tree(t, files)
	for dir, cause := range map[string]string{
		"relative": "not absolute", "/": "no program would run", "/dev/shm": "no program would run",
		top + "/user/a/b": "not a directory", top + "/absent/too": "the directory above it does not exist",
	} {
		s := temporary(dir)
		_, err := jobtest.Prepare(t, jobtest.Request(t, plan.Default, s), nil)
		require.ErrorContains(t, err, cause)
		s.Private[0].IsTyped = false
		assert.Nil(t, jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, s), nil).Session.Policy.Mapper, dir)
	}

	s := lasting(top)
	s.AddPrivate(top+"/home", job.Typed)
	s.AddPrivate(top+"/absent", job.Typed)
	j := jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, s), nil)
	want := []string{
		"private " + top + "/home (lasts with the project)", "private " + top + "/absent (ends with the session)",
	}
	assert.Equal(t, want, jobtest.Described(j))
	require.Len(t, j.TempDirs(), 1)
	assert.True(t, j.Session.Policy.CanWrite(j.TempDirs()[0]))

	s.Private = slices.Repeat(s.Private[:1], maxPrivate+1)
	_, err := jobtest.Prepare(t, jobtest.Request(t, plan.Default, s), nil)
	assert.ErrorContains(t, err, "may have 64 private directories")
}

func TestPrivateDirectoryWithinTheGrantIsWarnedOf(t *testing.T) {
	top := jobtest.Tree(t, files)
	for granted, warning := range map[string]string{top + "/home": "has no effect", top: "a racing program"} {
		req := jobtest.Grant(jobtest.Request(t, plan.Default, lasting(top)), "fs:ro:"+granted)
		assert.Contains(t, jobtest.Warnings(jobtest.MustPrepare(t, req, nil)), warning)
	}
}

func TestAdviceIsForDotDirectoriesOfTheHome(t *testing.T) {
	top := jobtest.Tree(t, files+" home/.file")
	home := top + "/home"
	advice := func(s *Settings, name, lacking string, specs ...string) string {
		req := jobtest.Grant(jobtest.Request(t, plan.Default, s), specs...)
		req.Home = job.Text(home)
		advise := esauth.HooksOf(jobtest.MustPrepare(t, req, nil).Session).Advise
		return advise(esauth.Create, &event.Event{Object: jobtest.Find(t, home+name)}, home+lacking).Value
	}
	none, some := new(Settings), temporary(top+"/cache")
	assert.Equal(t, home+"/.new", advice(none, "/.new/state", ""))
	assert.Empty(t, advice(none, "/.tool/state", "/.tool"), "a grant would do")
	assert.Equal(t, home+"/.tool", advice(some, "/.tool/state", "/.tool"))
	assert.Empty(t, advice(some, "/.tool/state", "/.tool", "fs:ro:"+home+"/.tool"), "it would show through")
	assert.Empty(t, advice(some, "/.file", "/.file"))
	assert.Empty(t, advice(some, "/project/new", "/project"))
}

func TestMountsSpareTheTrapsThatTheyCan(t *testing.T) {
	top := jobtest.Tree(t, files)
	seeded := func(lists bool) *Settings {
		s := lasting(top)
		require.NoError(t, s.AddSeed(top+"/home/.cache", top+"/user", lists, "", job.Typed))
		return s
	}
	for name, c := range map[string]struct {
		settings         *Settings
		shown            string
		mounted, without string
	}{
		"nothing":                   {new(Settings), "/cache", "", ""},
		"a private directory":       {lasting(top), "/home/project", "", "fdsl"},
		"a file that shows through": {lasting(top), "/home/project/file", "fs", "fdsl"},
		"seeds":                     {seeded(false), "/cache", "fs", "fdsl"},
		"seeds that list":           {seeded(true), "/cache", "fds", "fdsl"},
	} {
		prepare := func(rooms ...job.Settings) *job.Job {
			req := jobtest.Grant(jobtest.Request(t, plan.Fast, rooms...), "fs:ro:"+top+c.shown)
			return jobtest.MustPrepare(t, req, nil)
		}
		assert.Equal(t, c.mounted, jobtest.TrappedReads(prepare(c.settings, jobtest.Mounted{})), name)
		without := prepare(c.settings)
		assert.Equal(t, c.without, jobtest.TrappedReads(without), name)
		assert.Equal(t, c.settings.Private != nil, without.Plan.Traps.Names, name)
	}
}

func TestPrivateDirectoryIsRefusedWhereLookupsGoUnseen(t *testing.T) {
	top := jobtest.Tree(t, files)
	request := func(mode plan.Mode) *job.Request { return jobtest.Request(t, mode, lasting(top)) }
	parent := func(mode plan.Mode, rooms ...job.Settings) *job.Job {
		return jobtest.MustPrepare(t, jobtest.Grant(jobtest.Request(t, mode, rooms...), "fs:rw:"+top), nil)
	}
	_, err := jobtest.Prepare(t, request(plan.KernelOnly), nil)
	require.ErrorContains(t, err, "cannot go with --kernel-only")
	_, err = jobtest.PrepareIn(t, request(plan.Default), jobtest.OnMac)
	require.ErrorContains(t, err, "--private is refused")
	_, err = jobtest.Prepare(t, request(plan.Default), parent(plan.Fast))
	require.ErrorContains(t, err, "runs with --fast and has none; leave out --fast")
	_, err = jobtest.Prepare(t, request(plan.Default), parent(plan.Fast, jobtest.Mounted{}))
	require.ErrorContains(t, err, "mount view is fixed")
	j := jobtest.MustPrepare(t, request(plan.Default), parent(plan.Default))
	assert.Equal(t, "fdsl", jobtest.TrappedReads(j))
}

func TestOnlyAWritableCacheOfAnOutermostSessionIsSeeded(t *testing.T) {
	top := jobtest.Tree(t, files)
	require.NoError(t, os.Symlink(top+"/cache", top+"/cache/planted"))
	s := new(Settings)
	require.ErrorContains(t, s.AddSeed(top+"/cache", top+"/user", false, "[", job.Typed), "not a pattern")
	for _, dir := range []string{"/cache", "/cache/planted", "/home"} {
		require.NoError(t, s.AddSeed(top+dir, top+"/user", false, "", job.Typed))
	}
	request := func() *job.Request { return jobtest.Grant(jobtest.Request(t, plan.Default, s), "fs:rw:"+top+"/cache") }
	j := jobtest.MustPrepare(t, request(), nil)
	assert.Equal(t, []string{"seed " + top + "/cache <- " + top + "/user"}, jobtest.Described(j))
	assert.True(t, seccomp.HooksOf(j.Session).Filler.Fetch(j.Session, jobtest.Find(t, top+"/cache/a/b")))
	assert.FileExists(t, top+"/cache/a/b")

	child := jobtest.MustPrepare(t, request(), j)
	assert.Empty(t, *session.State[seeds](child.Session))
	assert.Equal(t, jobtest.Described(j), jobtest.Described(child))
}
