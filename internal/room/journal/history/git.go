package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/format"
)

// Fact is the net change of a ref, an index entry or a stash.
type Fact struct {
	gitstate.Change
	// IsContested says that someone else changed the value between two of the session's changes.
	IsContested bool
	// Theirs is the last value that someone else gave.
	Theirs string
}

// IsOptional reports whether the fact only mirrors a remote, so that nobody's work depends on it.
func (f *Fact) IsOptional() bool {
	isMirror := strings.HasPrefix(f.Name, "refs/remotes/") || strings.HasPrefix(f.Name, "refs/prefetch/")
	return f.Kind == gitstate.Ref && isMirror
}

func (f *File) noteFact(step *format.Fact, by author) {
	if step == nil {
		f.isUnreadable = true
		return
	}
	if f.facts == nil {
		f.facts = map[gitstate.Key]*Fact{}
	}
	c := gitstate.Change{Key: gitstate.Key{Kind: step.Kind, Name: string(step.Name)}, Old: string(step.Old)}
	c.New, c.Place = string(step.New), step.Place
	if c.Kind == gitstate.Stash && c.New == "" {
		c.Place = f.closeGapInStashes(c)
	}
	switch known := f.facts[c.Key]; {
	case by.isFinal():
		delete(f.facts, c.Key)
	case known == nil || known.Old == c.Old || known.Old == known.New && !known.IsContested:
		f.facts[c.Key] = &Fact{Change: c}
	default:
		if known.New != c.Old {
			known.IsContested, known.Theirs = true, c.Old
		}
		known.New = c.New
	}
}

// closeGapInStashes moves up the session's stashes that follow one that is dropped. It returns the place that the
// dropped one had at the start, which counts those that were dropped before it.
func (f *File) closeGapInStashes(dropped gitstate.Change) (place int) {
	var gaps []int
	for _, fact := range f.facts {
		switch {
		case fact.Kind != gitstate.Stash:
		case fact.Old != "" && fact.New == "":
			gaps = append(gaps, fact.Place)
		case fact.Old == "" && fact.Place > dropped.Place:
			fact.Place--
		}
	}
	slices.Sort(gaps)
	place = dropped.Place
	for _, gap := range gaps {
		if gap <= place {
			place++
		}
	}
	return place
}

// noteObject remembers an object that the session writes. Git only gives a new time to an object that it has already.
func (h *History) noteObject(step *format.Step) {
	name := string(cmp.Or(step.To, step.Path))
	at := strings.LastIndex(name, "/objects/")
	if at < 0 || h.author != bySession || step.To == "" && step.Op != format.Make && step.Op != format.Alter {
		return
	}
	if dir, file, _ := strings.Cut(name[at+len("/objects/"):], "/"); len(dir) == 2 {
		h.objects[dir+file] = true
	} else if dir == "pack" && strings.HasSuffix(file, ".idx") {
		h.packs = append(h.packs, name)
	}
}

// HasWrittenLoose is HasWritten for the objects that the session has written as files of their own. It reads no pack.
func (h *History) HasWrittenLoose(id string) bool { return h.objects[id] }

// HasWritten reports whether the session has made or fetched a git object.
func (h *History) HasWritten(id string) bool {
	return h.objects[id] || slices.ContainsFunc(h.packs, func(index string) bool { return gitdata.IsInPack(index, id) })
}

// Repository is a git directory in which the session has changed something.
type Repository struct {
	Dir *File
	// IsMade says that the session made the repository, which so is undone whole, file by file.
	IsMade bool
	// GoesByFacts says that Facts take the place of the files that carry them. It is false if the session has made or
	// damaged the repository.
	GoesByFacts bool
	Facts       []*Fact

	// isOfUndo says that the changes are an undo's, whose reflog entries a redo only adds to.
	isOfUndo bool
}

// Path returns where the git directory is.
func (r *Repository) Path() string { return r.Dir.Names[0].Path() }

// LastGiven returns the value that the session last gave to a key, even if that is no net change, or "".
func (r *Repository) LastGiven(key gitstate.Key) string {
	if fact := r.Dir.facts[key]; fact != nil {
		return fact.New
	}
	return ""
}

// LoggedRefs returns HEAD and each ref that the session has set, even if that is no net change.
func (r *Repository) LoggedRefs() []string {
	refs := []string{"HEAD"}
	for key := range r.Dir.facts {
		if key.Kind == gitstate.Ref && key.Name != "HEAD" {
			refs = append(refs, key.Name)
		}
	}
	return refs
}

// Describe words the changes of the refs, the stashes and the index.
func (r *Repository) Describe() []string {
	if len(r.Facts) == 0 {
		return nil
	}
	repository, err := gitstate.Open(r.Path())
	if err != nil {
		return []string{"refs or index changed"}
	}
	// What is staged can be told only against the present HEAD, which later work may have moved again.
	movesBranch := slices.ContainsFunc(r.Facts, func(f *Fact) bool { return strings.HasPrefix(f.Name, "refs/heads/") })
	var changes []gitstate.Change
	for _, fact := range r.Facts {
		if fact.Kind != gitstate.Entry || !movesBranch {
			changes = append(changes, fact.Change)
		}
	}
	return repository.Describe(changes)
}

// findRepositories takes out of the history what must not be undone as bytes.
func (h *History) findRepositories(lacksFacts, isOfUndo bool) {
	type place struct {
		repository *Repository
		prefix     string
	}
	places := map[*File]place{}
	h.Root.Walk(func(s *Slot) {
		in := places[s.Dir]
		if s.Repository = in.repository; in.repository != nil {
			for _, dir := range []*File{s.Is, s.Was} {
				if dir.IsDir() && (dir == s.Is || dir.IsGone()) && !dir.isBroughtInto(in.repository) {
					places[dir] = place{in.repository, in.prefix + s.Name + "/"}
				}
			}
			in.repository.spare(s, gitstate.RoleOf(in.prefix+s.Name))
		}
		if r := repositoryAt(s, lacksFacts); r != nil {
			r.isOfUndo = isOfUndo
			h.Repositories, places[r.Dir] = append(h.Repositories, r), place{repository: r}
		}
	})
	slices.SortFunc(h.Repositories, func(a, b *Repository) int { return strings.Compare(a.Path(), b.Path()) })
}

func repositoryAt(s *Slot, lacksFacts bool) *Repository {
	dir := s.Is
	if !dir.IsDir() || dir.entries == nil && dir.facts == nil {
		return nil
	}
	isValid := gitstate.IsGitDir(s.Path())
	if !isValid && dir.facts == nil && !dir.isUnreadable {
		return nil
	}
	head := dir.entries["HEAD"]
	r := &Repository{Dir: dir, IsMade: dir.IsNew || head != nil && head.Was == nil}
	if r.IsMade && !dir.IsNew && s.Name != ".git" {
		return nil // what the user had in the directory does not become git's because the session has added a HEAD
	}
	isWhole := isValid && !lacksFacts && !r.IsMade && !dir.isRemade && !dir.isUnreadable
	if r.GoesByFacts = isWhole && !hasUntoldChange(dir) && isReadable(s.Path()); !r.GoesByFacts {
		return r
	}
	for _, fact := range dir.facts {
		if fact.IsContested && (fact.New == fact.Old || fact.New == "") {
			fact.Old, fact.IsContested = fact.Theirs, false // the session has only destroyed someone else's work
		}
		// A fetch or a push has told the truth about the remote, so only a deleted ref of that kind comes back.
		if fact.Old != fact.New && (!fact.IsOptional() || fact.New == "") {
			r.Facts = append(r.Facts, fact)
		}
	}
	slices.SortFunc(r.Facts, func(a, b *Fact) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return r
}

// isBroughtInto reports whether a directory was outside a repository at the start, so that nothing in it is git's own.
func (f *File) isBroughtInto(r *Repository) bool {
	return len(f.Homes) > 0 && f.Homes[0].Is != f && !f.IsGone() && !f.wasAmong(r.Dir.Names[0])
}

// wasAmong reports whether a file's only earlier place is beneath a directory's slot, which may be nil.
func (f *File) wasAmong(dir *Slot) bool {
	return dir != nil && len(f.Homes) == 1 && resolve.Within(f.Homes[0].OldPath(), dir.OldPath())
}

// hasUntoldChange reports whether a directory of refs was renamed, or a carrier was given a second name through which
// it could be written. Git does neither, and no fact records them.
func hasUntoldChange(gitDir *File) (found bool) {
	check := func(s *Slot) {
		isMovedDir := s.Was != s.Is && (s.Was.IsDir() && !s.Was.IsGone() || s.Is.IsDir() && len(s.Is.Homes) > 0)
		found = found || isMovedDir || s.Is != nil && s.Is.wasLinked && s.Is.HasNewContents()
	}
	for name, s := range gitDir.entries {
		if gitstate.RoleOf(name) == gitstate.Carried {
			check(s)
			if s.Is.IsDir() {
				s.Is.Walk(check)
			}
		}
	}
	return found
}

func isReadable(gitDir string) bool {
	repository, err := gitstate.Open(gitDir)
	if err == nil {
		_, err = repository.Values([]gitstate.Key{{Kind: gitstate.Ref, Name: "HEAD"}})
	}
	return err == nil
}

// spare leaves a slot of the repository as it is, as far as its role asks for that.
func (r *Repository) spare(s *Slot, role gitstate.Role) {
	switch {
	case r.IsMade:
		s.IsDerived = role == gitstate.Reflog || role == gitstate.Scratch
	case role == gitstate.Ordinary || role == gitstate.Carried && !r.GoesByFacts:
	case role == gitstate.Reflog && r.GoesByFacts && r.isOfUndo:
		s.Keep()
	case s.hasFileFromElsewhere():
		// Git moves the reflog of a branch that is renamed. Any other such file is not git's own.
		s.IsOptional = role == gitstate.Reflog && s.Was == nil
		if s.IsOptional && s.Is.wasAmong(r.Dir.entries["logs"]) {
			s.Is.Accept()
		}
	case role == gitstate.Carried || role == gitstate.Scratch && r.GoesByFacts:
		s.Keep()
	case role != gitstate.Object && r.Dir.isRemade:
		s.IsOptional = true
	case s.Is == nil || s.Was != nil && isCutDown(s, role):
		s.IsOptional, s.Theirs = true, nil
	default:
		s.Keep()
	}
}

// isCutDown reports whether an object was overwritten, or a reflog shortened.
func isCutDown(s *Slot, role gitstate.Role) bool {
	before, left := &s.Was.Before, &s.Is.Left
	if role == gitstate.Object {
		return s.HasChanged() && !haveSameContents(before, left) && (s.Is.IsNew || s.Is.IsWritten)
	}
	return left.Size < before.Size || left.Kind() != before.Kind()
}
