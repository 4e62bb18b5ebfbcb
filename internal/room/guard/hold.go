package guard

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/lib/pattern"
)

// This file says which paths are held and masked, as policy.Holder asks. The session's layer does the rest.

// dotenvNames are what the rule for .env files masks.
var dotenvNames = strings.Fields(`.env .env.* .env~ *.env`)

var exampleEndings = strings.Fields(".example .examples .sample .template .tmpl .tpl .dist .defaults .schema")

// IsExample reports whether a .env file is named as a template to copy, and so has no secret.
func IsExample(canonical string) bool {
	return slices.Contains(exampleEndings, pattern.Fold(path.Ext(canonical)))
}

// maskedBy returns a masking pattern that covers f, or nil. A bare name covers only the user's own files, since a tool
// or a package needs the file that it came with.
func (s *Set) maskedBy(f file) *pattern.Match {
	if f.kind == unix.S_IFDIR {
		return nil
	}
	for _, m := range s.masking.Find(f.path, f.isRegular()) {
		// A directory called .env is a virtual environment.
		isNoDotenv := m.Rule.Kind == pattern.HideDotenv && (m.Path != f.path || IsExample(f.path))
		isPlaced := m.Base != "" || s.isUsers(m.Path) && !s.leadsToDir(m.Path) && !s.isBeneath(m.Path, packageDirs)
		if isPlaced && !isNoDotenv && !s.isLeftOut(m, f) && !s.isExempt(f.path, f.isRegular()) {
			return &m
		}
	}
	return nil
}

// maskOf returns the rule that masks a regular file, by its own name or by that of a symlink that led to it.
func (s *Set) maskOf(canonical string, symlinks []string) (*pattern.Rule, mask.Format) {
	f := file{path: canonical, kind: unix.S_IFREG}
	mayBeConfig := s.git != nil && !s.place.ShowsGitConfig && strings.HasPrefix(path.Base(canonical), "config")
	if mayBeConfig && s.listedRole(f) == config {
		return s.git, mask.GitConfig
	}
	m := s.maskedBy(f)
	for i := 0; m == nil && i < len(symlinks); i++ {
		m = s.maskedBy(file{path: symlinks[i], kind: unix.S_IFREG})
		if m != nil && (IsExample(canonical) || s.isExempt(canonical, true)) {
			m = nil
		}
	}
	if m == nil {
		return nil, ""
	}
	return &m.Rule, mask.FormatOf(path.Base(m.Path))
}

// Masks implements policy.Holder.
func (s *Set) Masks(canonical string, symlinks ...string) string {
	s.surveyLinksBefore(canonical)
	_, format := s.maskOf(canonical, symlinks)
	return string(format)
}

// secretRule returns the rule that masks a real file, if the file has secrets or cannot be shown to have none.
func (s *Set) secretRule(o *resolve.Object) *pattern.Rule {
	canonical := fileOf(o).path
	rule, format := s.maskOf(canonical, o.Symlinks)
	if rule == nil || !o.Stat().Is(unix.S_IFREG) {
		return nil
	} else if text, err := gitdir.Read(o); err == nil && !mask.Show(canonical, format, text).IsMasked {
		return nil
	}
	return rule
}

// Holds implements policy.Holder.
func (s *Set) Holds(act policy.Act, canonical string, kind uint32, symlinks ...string) policy.Holding {
	s.surveyChange(canonical, symlinks)
	s.revisitRepositories(resolve.Dir(canonical))
	holding, _ := s.holds(act, file{path: canonical, kind: kind}, symlinks)
	return holding
}

func (s *Set) holds(act policy.Act, f file, symlinks []string) (policy.Holding, *pattern.Rule) {
	if m := s.heldBy(f); m != nil {
		return policy.Held, &m.Rule
	} else if rule, format := s.maskOf(f.path, symlinks); rule != nil && format != mask.GitConfig && !f.isDir() {
		return policy.Held, rule
	} else if rule := s.redirected(f); rule != nil && rule.Holds() {
		return policy.Held, rule
	} else if holding := s.holdsGit(act, f); holding != policy.Plain {
		return holding, s.git
	}
	// A directory whose entries are held by DIR/* comes and goes with them.
	if f.isDir() && act != policy.Alter {
		if m := s.heldBy(file{path: f.path + "/\x01", kind: unix.S_IFREG}); m != nil && m.Base == f.path {
			return policy.Container, &m.Rule
		}
	}
	return policy.Plain, nil
}

// heldBy returns a holding pattern that covers f, or nil.
func (s *Set) heldBy(f file) *pattern.Match {
	for _, m := range s.holding.Find(f.path, f.isRegular()) {
		if s.applies(m) && !s.isLeftOut(m, f) && !s.isExempt(f.path, f.isRegular()) {
			return &m
		}
	}
	return nil
}

// Lifts implements policy.Holder.
func (s *Set) Lifts(canonical string) bool { return s.isExempt(canonical, false) }

// Unmasked implements policy.Holder. It goes by the last name of each exception, as it is written.
func (s *Set) Unmasked() (patterns []string) {
	globs := s.exceptions.Globs()
	if l := s.later.Load(); l != nil {
		globs = slices.Concat(globs, l.exceptions.Globs())
	}
	for _, g := range globs {
		if name := path.Join("/", g.Base, path.Join(g.Rest...)); len(s.masking.Find(name, true)) > 0 {
			patterns = append(patterns, name)
		}
	}
	return patterns
}

// MovesWhole implements policy.Holder. A pattern that starts from a directory would lose sight of what is moved.
func (s *Set) MovesWhole(from, to string) bool {
	if s.isTemporary(from) && s.isTemporary(to) {
		return true
	}
	isWhole := true
	walkMove(file{path: from, kind: unix.S_IFDIR}, to, func(old, moved file, err error) bool {
		for _, find := range []func(file) *pattern.Match{s.heldBy, s.maskedBy} {
			was, is := find(old), find(moved)
			isWhole = isWhole && (was == nil && is == nil || was != nil && is != nil && was.Base+is.Base == "")
		}
		isKnown := err == nil || old.isDir() && s.isExempt(old.path, false) && s.isExempt(moved.path, false)
		isWhole = isWhole && isKnown &&
			s.redirected(old) == nil && s.redirected(moved) == nil && s.gitMovesWhole(old, moved)
		return isWhole
	})
	return isWhole
}
