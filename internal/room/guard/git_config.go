package guard

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/lib/pattern"
)

// configEdit is an edit of a repository's config, or of one of its work trees' config.worktree.
type configEdit struct {
	*Set
	dir string
	// isMain says that the file is the repository's own config.
	isMain bool
	// was and now are the remotes before and after the edit, from every file that git reads there.
	was, now gitdata.Remotes
	// settings are the file's after the edit, and changed the keys that the edit has changed.
	settings []gitdata.Setting
	changed  []string
}

// harmlessSettings takes the harmless keys among those that the edit itself has changed. A key that an earlier edit
// left held stays so, even if this session can reach more.
func (s *Set) harmlessSettings(canonical string, e policy.Edit) (text string, isAny bool) {
	was, _ := gitdata.ParseConfig(e.Real) // if git cannot read the old text, none of its settings was in force
	prior, _ := gitdata.ParseConfig(e.Prior)
	now, err := gitdata.ParseConfig(e.New)
	if err != nil {
		return e.Real, false
	}
	c := s.configEditOf(canonical, was, now)
	c.changed = gitdata.ChangedKeys(prior, now)
	keys := slices.Clone(c.changed)
	for _, setting := range slices.Concat(was, now) {
		if key := setting.Key(); slices.Contains(keys, key) && !c.mayChange(setting) {
			keys = slices.DeleteFunc(keys, func(other string) bool { return other == key })
		}
	}
	isTaken := func(setting gitdata.Setting) bool { return slices.Contains(keys, setting.Key()) }
	if slices.Equal(slices.DeleteFunc(was, isTaken), slices.DeleteFunc(now, isTaken)) {
		return e.New, true
	} else if text, err = gitdata.CopyKeys(e.Real, e.New, keys); err != nil {
		return e.Real, false
	}
	return text, text != e.Real
}

func (s *Set) configEditOf(canonical string, was, now []gitdata.Setting) configEdit {
	dir, user := resolve.Dir(canonical), s.gitUser()
	common := dir
	if above := resolve.Dir(resolve.Dir(dir)); isWorkTreeRecord(dir) && (file{}).isGitDir(above) {
		common = above
	}
	isEdited := func(name string) bool { return pattern.Fold(name) == pattern.Fold(canonical) }
	files := slices.DeleteFunc([]string{common + "/config", common + "/config.worktree"}, isEdited)
	others := slices.Concat(user.Shared().Settings, user.Read(append(files, user.Includes(was, dir)...)...).Settings)
	return configEdit{
		Set: s, dir: dir, isMain: isEdited(common + "/config"), settings: slices.Clone(now),
		was: gitdata.RemotesOf(slices.Concat(others, was)), now: gitdata.RemotesOf(slices.Concat(others, now)),
	}
}

// mayChange reports whether a setting may come or go at once.
func (c configEdit) mayChange(setting gitdata.Setting) bool {
	setsWorkTree := func(each gitdata.Setting) bool { return each.Is("core.worktree") }
	switch {
	case setsWorkTree(setting):
		// Git submodule deinit unsets the work tree once that is gone.
		isUnset := strings.Contains(c.dir, "/modules/") && !slices.ContainsFunc(c.settings, setsWorkTree)
		return isUnset || isWorkTreeOf(c.dir, setting.Value)
	case setting.NamesPromisor(): // even git status fetches in a partial clone
		return c.isMain && all(c.now.Promisors(), c.reaches) && len(c.now.Promisors()) >= len(c.was.Promisors())
	case setting.Section == "remote":
		return c.isMain && c.isPublished(setting.Subsection) && (setting.IsHarmless() || c.now.FetchesApart(setting))
	case setting.Is("branch.*.remote", "branch.*.pushremote"):
		return setting.Value == "." || c.isPublished(setting.Value)
	}
	return setting.IsHarmless() || nameOf(c.dir) != ".git" && setting.IsForServers()
}

// isPublished reports whether a git outside may have a remote as the session has it. A session may not redirect the
// user's next push or pull. So a remote keeps its URLs, and a new one must be the repository's first, or be at a host
// to which the session could push itself. A URL with a login stays held, or the session would get a placeholder for it.
func (c configEdit) isPublished(remote string) bool {
	was, now := c.was.URLs[remote], c.now.URLs[remote]
	isHarmless := func(url string) bool {
		line := "[remote]\nurl=" + url
		masked, _ := mask.Apply(mask.GitConfig, line)
		setting := gitdata.Setting{Section: "remote", Subsection: remote, Name: "url", Value: url}
		return slices.Contains(c.changed, setting.Key()) && setting.IsHarmless() && masked == line &&
			(len(c.was.URLs) == 0 || c.reaches(url))
	}
	return now != nil && (slices.Equal(was, now) || was == nil && c.isMain && all(now, isHarmless))
}

// reaches reports whether the session may connect to the host of a URL.
func (c configEdit) reaches(url string) bool {
	address, isPlain := gitdata.ParseAddress(url)
	ports := []uint16{address.Port}
	if address.Port == 0 {
		ports = []uint16{22, 80, 443, 9418} // the user's settings often swap one protocol for another
	}
	connects := func(port uint16) bool { return c.place.Connects(address.Host, port) }
	return isPlain && address.Host != "" && slices.ContainsFunc(ports, connects)
}

// isWorkTreeOf reports whether a directory's own .git leads back to gitDir, as a submodule's does.
func isWorkTreeOf(gitDir, workTree string) bool {
	top := resolve.Describe(gitdir.From(gitDir, workTree))
	return top != nil && len(top.Symlinks) == 0 && gitdir.DirOf(top.Path) == gitDir
}
