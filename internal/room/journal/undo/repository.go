package undo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/history"
)

// repositoryPlan moves the refs, the stashes and the index entries of one git directory back.
type repositoryPlan struct {
	*history.Repository
	path, commonDir string
	// changes lead from the session's values back to the original ones. The session's own are worded in summary.
	changes []gitstate.Change
	summary []string
	// done are the changes that have been made already.
	done []gitstate.Change
	// troubles are all firm: a ref is never forced over someone else's commits.
	troubles []*Trouble
	isKept   bool
}

// namesRepository reports whether the user's paths select a repository. The project's root selects its git directories,
// even where they lie outside it.
func (p *plan) namesRepository(r *history.Repository) bool {
	dir, project := r.Path(), string(p.journal.Project)
	if p.names(dir) {
		return true
	}
	own := gitdir.DirOf(project)
	return own != "" && resolve.Within(own, dir) && p.names(project+"/.git")
}

func (p *plan) planRepositories() {
	for _, r := range p.Repositories {
		if len(r.Facts) > 0 && !r.Dir.IsGone() && p.namesRepository(r) {
			p.repositories = append(p.repositories, p.planRepository(r))
		}
	}
	for _, r := range p.repositories {
		if r.troubles == nil && !p.options.IsRedo {
			p.checkWorkTree(r)
		}
	}
}

// keepTroubledRepositories leaves alone all of a repository that cannot be taken back as a whole: its work trees' refs
// and indexes, the state of any merge or rebase, and the work trees that the session has added.
func (p *plan) keepTroubledRepositories() {
	var kept []string
	for _, r := range p.Repositories {
		if r.IsMade && !r.Dir.IsGone() && p.isUsed(r) {
			kept = append(kept, gitdata.CommonDir(r.Path()))
		}
	}
	for _, r := range p.repositories {
		if r.troubles != nil {
			kept = append(kept, r.commonDir)
		}
	}
	for _, r := range p.repositories {
		r.isKept = slices.Contains(kept, r.commonDir)
	}
	for _, r := range p.Repositories {
		if r.Dir.IsGone() || kept == nil || !slices.Contains(kept, gitdata.CommonDir(r.Path())) {
			continue
		}
		p.blockBeneath(r.Dir, func(it *item) bool { return !it.IsOptional && it.Repository == r })
		if r.IsMade {
			p.block(p.itemOf(r.Dir.Names[0]))
			p.keepWorkTreeOf(r)
		}
	}
}

func (p *plan) blockBeneath(dir *history.File, applies func(*item) bool) {
	dir.Walk(func(s *history.Slot) {
		if it := p.itemOf(s); applies(it) {
			if p.block(it); !it.standsForRepository {
				it.trouble = nil
			}
		}
	})
}

func (r *repositoryPlan) refuse(format string, args ...any) {
	r.troubles = append(r.troubles, &Trouble{Reason: fmt.Sprintf(format, args...), IsConflict: true, IsFirm: true})
}

func (p *plan) planRepository(of *history.Repository) *repositoryPlan {
	r := &repositoryPlan{Repository: of, path: of.Path(), commonDir: of.Path()}
	repository, values, err := readValues(of)
	if err != nil {
		r.refuse("it cannot be read: %v", err)
		return r
	}
	r.commonDir = repository.CommonDir()
	for i, fact := range of.Facts {
		back := gitstate.Change{Key: fact.Key, Old: fact.New, New: fact.Old, Place: fact.Place}
		isAsLeft := values[i] == fact.New && !fact.IsContested
		switch {
		case values[i] == fact.Old:
			r.done = append(r.done, back)
		case !isAsLeft && fact.Kind == gitstate.Ref && !fact.IsOptional():
			r.refuse("%s", p.describeMove(repository, r.path, fact, values[i]))
		case !isAsLeft: // what someone else has staged or stashed stays
		case repository.Lacks(back) && !p.restoresObjects(r.commonDir):
			if !fact.IsOptional() {
				r.refuse("%v", pruned(fact.Name))
			}
		default:
			r.changes = append(r.changes, back)
		}
	}
	if r.dropObstructed(repository); r.changes != nil {
		worded := slices.Clone(r.changes)
		for i := 0; i < len(worded) && !p.options.IsRedo; i++ {
			worded[i].Old, worded[i].New = worded[i].New, worded[i].Old
		}
		r.summary = repository.Describe(worded)
		p.checkRefs(r, repository)
		p.checkCommits(r, repository)
	}
	return r
}

// dropObstructed leaves out an index entry if what someone else has staged is in its way. For a ref that is a conflict.
func (r *repositoryPlan) dropObstructed(repository *gitstate.Repository) {
	obstacles := repository.Obstacles(r.changes)
	var kept []gitstate.Change
	for _, c := range r.changes {
		if other := obstacles[c.Key]; other == "" {
			kept = append(kept, c)
		} else if c.Kind == gitstate.Ref {
			r.refuse("%s is in the way of %s", shortRef(other), shortRef(c.Name))
		}
	}
	r.changes = kept
}

func readValues(r *history.Repository) (*gitstate.Repository, []string, error) {
	repository, err := gitstate.Open(r.Path())
	if err != nil {
		return nil, nil, err
	}
	keys := make([]gitstate.Key, len(r.Facts))
	for i, fact := range r.Facts {
		keys[i] = fact.Key
	}
	values, err := repository.Values(keys)
	return repository, values, err
}

// Pending words what is left of a session's changes to a repository.
func Pending(r *history.Repository) []string {
	if len(r.Facts) == 0 || r.Dir.IsGone() {
		return nil
	}
	repository, values, err := readValues(r)
	if err != nil {
		return []string{"refs or index changed"}
	}
	var changes []gitstate.Change
	for i, fact := range r.Facts {
		if values[i] != fact.Old {
			changes = append(changes, fact.Change)
		}
	}
	return repository.Describe(changes)
}

func pruned(name string) error {
	return fmt.Errorf("%s cannot go back, since git has pruned what it led to, as git gc does", shortRef(name))
}

func shortRef(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "refs/heads/"), "refs/")
}

func (p *plan) restoresObjects(commonDir string) bool {
	return slices.ContainsFunc(p.chosen, func(it *item) bool {
		return it.isChosen && it.Was != nil && it.Repository != nil && resolve.Within(it.Path(), commonDir+"/objects")
	})
}

// isUsed reports whether someone else has used a repository that the session made. If so, that is one conflict.
func (p *plan) isUsed(r *history.Repository) bool {
	top := p.itemOf(r.Dir.Names[0])
	isUsed := top.trouble != nil && r.Dir.IsNew
	r.Dir.Walk(func(s *history.Slot) { isUsed = isUsed || p.itemOf(s).trouble != nil })
	if isUsed {
		p.refuseWhole(top, "the session made this repository, but someone else has used it since")
	}
	return isUsed
}

// keepWorkTreeOf keeps the .git that leads to a git directory, and all of the work tree if the session made that too.
func (p *plan) keepWorkTreeOf(r *history.Repository) {
	for _, it := range p.chosen {
		if it.Name != ".git" || it.Was != nil || gitdir.DirOf(resolve.Dir(it.Path())) != r.Path() {
			continue
		}
		if p.block(it); it.Dir.IsNew {
			p.blockBeneath(it.Dir, func(*item) bool { return true })
			top := p.itemOf(it.Dir.Names[0])
			top.isChosen, top.trouble = false, nil
		}
	}
}

func (r *repositoryPlan) outcomes() (all []Outcome) {
	for _, trouble := range r.troubles {
		all = append(all, Outcome{Path: r.path, IsDir: true, Trouble: trouble})
	}
	if !r.isKept && r.changes != nil {
		all = append(all, Outcome{Action: Restore, Path: r.path, IsDir: true, Git: r.summary, repository: r})
	}
	return all
}

// otherRepositories names the directories of the other version control systems, which undo knows only as files.
var otherRepositories = []string{".hg", ".jj", ".sl", ".svn"}

// keepOtherRepositories leaves such a directory whole if someone else has changed its history, since restoring only the
// session's files would damage it. A mere status rewrites the caches and the dirstate, which so do not count.
func (p *plan) keepOtherRepositories() {
	p.Root.Walk(func(s *history.Slot) {
		if !s.Is.IsDir() || !slices.Contains(otherRepositories, s.Name) {
			return
		}
		isUsed := false
		s.Is.Walk(func(inner *history.Slot) {
			it := p.itemOf(inner)
			switch name := strings.TrimPrefix(it.Path(), s.Path()); {
			case it.trouble == nil:
			case strings.HasPrefix(name, "/dirstate"):
				it.trouble.Reason += "; even a status does that, and forcing forgets only later adds and renames"
			case strings.Contains(name, "cache/"):
				it.trouble = nil
			default:
				isUsed = isUsed || it.trouble.IsConflict
			}
		})
		if isUsed {
			p.blockBeneath(s.Is, func(*item) bool { return true })
			p.refuseWhole(p.itemOf(s), "someone else has used this repository since")
			p.block(p.itemOf(s))
		}
	})
}

// refuseWhole reports one conflict for all of a repository's directory.
func (p *plan) refuseWhole(top *item, reason string) {
	if !slices.Contains(p.chosen, top) {
		p.chosen = append(p.chosen, top)
	}
	top.trouble, top.standsForRepository = &Trouble{Reason: reason, IsConflict: true, IsFirm: true}, true
}
