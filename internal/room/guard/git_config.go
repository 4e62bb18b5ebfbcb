package guard

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/pattern"
)

// configEdit is an edit of a repository's config, or of one of its work trees' config.worktree.
type configEdit struct {
	edit
	// gitDir is the repository's main git directory, which its work trees share.
	gitDir string
	// isNewRepository says that the session made the repository, so that no setting in it is the user's choice.
	isNewRepository bool
	// was and now are the remotes before and after the edit, from every file that git reads there.
	was, now gitdata.Remotes
}

func (s *Set) objectionToConfig(e edit) string {
	dir := resolve.Dir(e.path)
	c := configEdit{edit: e, gitDir: dir}
	if above := resolve.Dir(resolve.Dir(dir)); isWorkTreeRecord(dir) && s.isGitDir(file{}, above) {
		c.gitDir = above
	}
	config := c.gitDir + "/config"
	c.isNewRepository = e.isInNewDir && dir == c.gitDir || !mayExist(config) || s.own.hasMade(file{}.id(config))
	isMain := pattern.Fold(e.path) == pattern.Fold(config)
	isServer := c.isNewRepository && nameOf(dir) != ".git" && s.outerGitDir(file{path: dir}) == ""

	was, _ := gitdata.ParseConfig(e.before)
	now, _ := gitdata.ParseConfig(e.after) // objectionToSettings reports an error
	others := s.settingsBeside(c, was)
	c.was, c.now = gitdata.RemotesOf(slices.Concat(others, was)), gitdata.RemotesOf(slices.Concat(others, now))

	// Git submodule deinit unsets the work tree once that is gone.
	setsWorkTree := func(each gitdata.Setting) bool { return each.Is("core.worktree") }
	mayLoseWorkTree := strings.Contains(dir, "/modules/") && !slices.ContainsFunc(now, setsWorkTree)
	mayChange := func(setting gitdata.Setting) bool {
		switch {
		case setsWorkTree(setting):
			return mayLoseWorkTree || isWorkTreeOf(dir, setting.Value)
		case setting.Section == "remote" && !isMain:
			return false
		case setting.NamesPromisor():
			return c.isNewRepository
		}
		return setting.IsHarmless() || c.now.FetchesApart(setting) || isServer && setting.IsForServers()
	}
	if reason := objectionToSettings(e, mayChange); reason != "" {
		return reason
	}
	return s.objectionToRemotes(c)
}

// settingsBeside returns the settings that git reads along with those of the file that is edited.
func (s *Set) settingsBeside(c configEdit, own []gitdata.Setting) []gitdata.Setting {
	user := s.gitUser()
	isEdited := func(name string) bool { return pattern.Fold(name) == pattern.Fold(c.path) }
	files := slices.DeleteFunc([]string{c.gitDir + "/config", c.gitDir + "/config.worktree"}, isEdited)
	files = append(files, user.Includes(own, resolve.Dir(c.path))...)
	return slices.Concat(user.Shared().Settings, user.Read(files...).Settings)
}

// objectionToSettings requires all the settings that may not change to stay as they are, and in their order.
func objectionToSettings(e edit, mayChange func(gitdata.Setting) bool) string {
	now, err := gitdata.ParseConfig(e.after)
	if err != nil {
		return "git could not read it: " + err.Error()
	}
	was, _ := gitdata.ParseConfig(e.before) // if git cannot read the old text, none of its settings was in force
	now, was = slices.DeleteFunc(now, mayChange), slices.DeleteFunc(was, mayChange)
	for len(now) > 0 && len(was) > 0 && now[0] == was[0] {
		now, was = now[1:], was[1:]
	}
	changed := slices.Concat(now, was)
	if len(now) < len(was) {
		changed = was
	}
	if len(changed) == 0 {
		return ""
	}
	key := pattern.Shortened(changed[0].Key())
	return "it changes " + key + ", which could alter what git runs, sends or writes outside"
}

// isWorkTreeOf reports whether a directory's own .git leads back to gitDir, as a submodule's does.
func isWorkTreeOf(gitDir, workTree string) bool {
	top := resolve.Describe(gitdir.From(gitDir, workTree))
	return top != nil && len(top.Symlinks) == 0 && gitdir.DirOf(top.Path) == gitDir
}
