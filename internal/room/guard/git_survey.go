package guard

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/pattern"
)

// This part of the survey holds the files that git's configuration is read from, and the hooks that it names.

const hooksPathKey = "core.hookspath"

var hookNames = strings.Fields(`applypatch-msg commit-msg fsmonitor-watchman p4-changelist p4-post-changelist
	p4-pre-submit p4-prepare-changelist post-applypatch post-checkout post-commit post-index-change post-merge
	post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase
	pre-receive prepare-commit-msg proc-receive push-to-checkout reference-transaction sendemail-validate update`)

// stamp is the version that a repository's configuration file had.
type stamp struct {
	config string
	resolve.Version
}

func stampOf(config string) stamp {
	st, _ := resolve.Lstat(config)
	return stamp{config, st.Version()}
}

func (s *Set) gitUser() gitdata.User { return gitdata.User{Home: s.place.Home} }

// surveyShared holds what applies in all of the user's repositories, and returns that configuration.
func (s *Set) surveyShared() gitdata.Configuration {
	shared := s.gitUser().Shared()
	for _, name := range shared.Files {
		s.holdNamed(name)
	}
	s.holdHooks(shared, "")
	// Git copies the hooks and settings in a template directory into each new repository.
	templates := s.gitUser().Paths(shared.Settings, "init.templatedir")
	for _, template := range append(templates, os.Getenv("GIT_TEMPLATE_DIR")) {
		if path.IsAbs(template) {
			s.holdNamed(template)
		}
	}
	return shared
}

// visitRepository surveys the repository at top, if top is the top of a work tree. The caller holds survey.mu.
func (s *Set) visitRepository(top string) {
	if s.git == nil || s.surveyed.repositories == nil {
		return
	}
	gitDir := gitdir.DirOf(top)
	if gitDir == "" {
		return
	}
	common := gitdata.CommonDir(gitDir)
	own := []string{common + "/config", gitDir + "/config.worktree"}
	s.surveyed.repositories[top] = stampOf(own[0])
	local := s.gitUser().Read(own...)
	for _, name := range local.Files {
		if slices.Contains(own, name) {
			s.followLink(name, *s.git, &s.holding) // the file itself is judged by its contents
		} else {
			s.holdNamed(name)
		}
	}
	hookDirs := append(s.holdHooks(s.surveyed.shared, top), s.holdHooks(local, top)...)
	s.holdStarted(top, append(hookDirs, common+"/hooks", top+"/.husky"))
	s.addAncestors(pattern.Glob{Rule: *s.git, Base: gitDir})
	s.followLink(common+"/hooks", *s.git, &s.holding)
	s.guardLinksIn(resolve.Canonical(common+"/hooks"), *s.git)
}

// revisitRepositories surveys again each repository around a directory whose configuration has changed, as when the
// user sets up a hook manager while the session runs.
func (s *Set) revisitRepositories(dir string) {
	s.surveyed.mu.Lock()
	defer s.surveyed.mu.Unlock()
	for ; dir != "/"; dir = resolve.Dir(dir) {
		if seen, isRepository := s.surveyed.repositories[dir]; isRepository && stampOf(seen.config) != seen {
			s.visitRepository(dir)
		}
	}
}

// holdHooks holds and returns the hooks directories that c names. A relative path starts at top, unless that is "".
func (s *Set) holdHooks(c gitdata.Configuration, top string) (dirs []string) {
	for _, hooks := range s.gitUser().Paths(c.Settings, hooksPathKey) {
		if top == "" && hooks[0] != '/' {
			continue
		}
		dir := gitdir.From(top, hooks)
		dirs = append(dirs, dir)
		if canonical := resolve.Canonical(dir); canonical != top && !s.leadsToDir(canonical) {
			s.holdNamed(dir)
			continue
		}
		// The directory contains the whole work tree, so only the hooks in it are held.
		for _, name := range hookNames {
			s.holdNamed(dir + "/" + name)
		}
	}
	return dirs
}

// holdNamed holds a path that git's configuration names, and the symlinks among its ancestor directories.
func (s *Set) holdNamed(name string) {
	if o := resolve.Describe(name); o != nil && !o.Stat().Is(unix.S_IFCHR) && !s.leadsToDir(o.Path) {
		s.addGuard(pattern.Glob{Rule: *s.git, Base: o.Path})
		s.followLink(name, *s.git, &s.holding)
	}
}
