package gitstate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/lib/gitdata"
)

// maxMessage keeps a reflog entry well inside the block in which git will compact it.
const maxMessage = 500

// ownName is the author of the reflog entries that Apply adds.
const ownName = "contain"

// ErrMoved means that the repository is not as the changes expect.
var ErrMoved = errors.New("the repository has changed")

func invalid(c Change) error {
	return fmt.Errorf("%q is not a valid value for the %s %q", c.New, c.Kind, c.Name)
}

// update is what happens to one ref and its reflog.
type update struct {
	ref string
	// moves is false if only the reflog changes.
	moves bool
	value string
	// log follows the present entries, unless replacesLog is set.
	log         []logEntry
	replacesLog bool
}

func (u update) isDeletion() bool { return u.moves && u.value == "" }

// lockFiles returns the locks that some changes need, sorted, so that two calls of Apply cannot deadlock.
func (r *Repository) lockFiles(changes []Change) []string {
	locks := map[string]bool{}
	lockRef := func(ref string, mayDelete bool) {
		if r.isReftable {
			ref, mayDelete = r.home(ref)+"/"+tableList, false
		} else {
			ref = r.home(ref) + "/" + ref
		}
		locks[ref+lockSuffix] = true
		if mayDelete {
			locks[r.common+"/"+packedFile+lockSuffix] = true
		}
	}
	for _, c := range changes {
		switch {
		case r.check(c.Key) != nil:
			continue
		case c.Kind == Entry:
			locks[r.dir+"/"+indexFile+lockSuffix] = true
			continue
		case c.Kind == Stash:
			lockRef(stashRef, c.New == "")
		default:
			lockRef(c.Name, c.New == "")
		}
		lockRef(head, false)
	}
	return slices.Sorted(maps.Keys(locks))
}

// logLocks returns the locks that are needed to write the reflogs of some refs.
func (r *Repository) logLocks(refs ...string) []string {
	changes := make([]Change, len(refs))
	for i, ref := range refs {
		changes[i] = Change{Key: Key{Ref, ref}, New: symbolic} // any value will do that does not delete the ref
	}
	return r.lockFiles(changes)
}

func (r *Repository) beginLocked(lockFiles []string) *transaction {
	t := begin(r.common)
	for _, file := range lockFiles {
		t.lock(file)
	}
	return t
}

// Busy returns a lock file that exists and would stop Apply, or "".
func (r *Repository) Busy(changes []Change) (lockFile string) {
	for _, file := range r.lockFiles(changes) {
		if _, err := os.Lstat(file); err == nil && !hasOwnMark(file) {
			return file
		}
	}
	return ""
}

// Apply gives each key its new value, under git's own locks. If a key does not have its old value, or a new name
// clashes with a directory or file that stays, Apply changes nothing and returns an error that wraps ErrMoved.
//
// Each ref that moves gets a reflog entry with the message, and so does each HEAD that leads to it. HEAD's reflog also
// notes the commit of a deleted branch or a dropped stash, since their own reflog entries go with them.
func (r *Repository) Apply(changes []Change, message string) error {
	byKind, seen := map[Kind][]Change{}, map[Key]bool{}
	for _, c := range changes {
		if err := r.check(c.Key); err != nil {
			return err
		} else if seen[c.Key] {
			return fmt.Errorf("the %s %q has two changes", c.Kind, c.Name)
		}
		seen[c.Key] = true
		if c.Old != c.New {
			byKind[c.Kind] = append(byKind[c.Kind], c)
		}
	}
	t := r.beginLocked(r.lockFiles(changes))
	defer t.end()
	if t.err != nil {
		return t.err
	}
	p := r.plan(message)
	if err := p.expect(changes); err != nil {
		return err
	}
	if err := p.stageRefs(t, byKind[Ref], byKind[Stash]); err != nil {
		return err
	}
	if err := p.stageIndex(t, byKind[Entry]); err != nil {
		return err
	}
	if err := t.commit(); err != nil {
		return err
	}
	t.end()
	p.logInOtherWorktrees()
	return nil
}

// plan works out the updates of refs and reflogs.
type plan struct {
	view
	message string
	// before and after hold the values of the refs that move.
	before, after map[string]string
}

func (r *Repository) plan(message string) plan {
	message = strings.Join(strings.Fields(strings.ReplaceAll(message, "\x00", " ")), " ")
	message = strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")
	return plan{r.view(), message, map[string]string{}, map[string]string{}}
}

func (p plan) expect(changes []Change) error {
	for _, c := range changes {
		if value, err := p.value(c.Key); err != nil {
			return err
		} else if value != c.Old {
			return fmt.Errorf("%w: the %s %q is %q, not %q", ErrMoved, c.Kind, c.Name, value, c.Old)
		}
	}
	return nil
}

func (p plan) stageRefs(t *transaction, refs, stashes []Change) error {
	if len(refs)+len(stashes) == 0 {
		return nil
	}
	var left []record // the commits that lose their reflog, and what they were
	for _, c := range refs {
		if !p.isRefValue(c.New) && (c.New != "" || c.Name == head) {
			return invalid(c)
		}
		p.before[c.Name], p.after[c.Name] = c.Old, c.New
		if c.New == "" && strings.HasPrefix(c.Name, branches) && p.isID(c.Old) {
			left = append(left, record{c.Old, "deleted branch " + shortName(c.Name)})
		}
	}
	if err := p.checkClashes(); err != nil {
		return err
	}
	var updates []update
	if len(stashes) > 0 {
		u, err := p.stashUpdate(stashes)
		if err != nil {
			return err
		}
		updates = append(updates, u)
	}
	for _, c := range stashes {
		if c.New == "" {
			left = append(left, record{c.Name, "dropped stash"})
		}
	}
	for ref := range p.after {
		if ref == head {
			continue
		}
		u, err := p.refUpdate(ref, nil)
		if err != nil {
			return err
		}
		updates = append(updates, u)
	}
	u, err := p.refUpdate(head, left)
	if err != nil {
		return err
	}
	return p.stage(t, append(updates, u))
}

// stage hands each store its updates. The work tree's own store is first, since it has HEAD's reflog.
func (v view) stage(t *transaction, updates []update) error {
	slices.SortFunc(updates, func(a, b update) int { return strings.Compare(a.ref, b.ref) })
	for _, dir := range slices.Compact([]string{v.dir, v.common}) {
		isElsewhere := func(u update) bool { return v.home(u.ref) != dir || !u.moves && len(u.log) == 0 }
		own := slices.DeleteFunc(slices.Clone(updates), isElsewhere)
		if len(own) == 0 {
			continue
		}
		s, err := v.storeOf(own[0].ref)
		if err != nil {
			return err
		}
		t.fail(s.stage(t, own))
	}
	return t.err
}

func (p plan) checkClashes() error {
	var moved records
	for ref, value := range p.after {
		moved = append(moved, record{ref, value})
	}
	slices.SortFunc(moved, byName)
	namesIn := map[string]records{}
	for _, ref := range moved {
		if p.before[ref.name] != "" {
			continue
		}
		dir := p.home(ref.name)
		if namesIn[dir] == nil {
			s, err := p.storeOf(ref.name)
			if err != nil {
				return err
			}
			names, err := s.names()
			if err != nil {
				return err
			}
			namesIn[dir] = names.with(moved)
		}
		if other := namesIn[dir].clash(ref.name, func(r record) bool { return !r.isDeletion() }); other != "" {
			return fmt.Errorf("%w: %s is in the way of %s", ErrMoved, other, ref.name)
		}
	}
	return nil
}

func (p plan) stashUpdate(changes []Change) (update, error) {
	u := update{ref: stashRef, moves: true, replacesLog: true}
	log, err := p.log(stashRef)
	if err != nil {
		return u, err
	}
	if u.log, err = withStashes(log, changes); len(u.log) > 0 {
		u.value = u.log[len(u.log)-1].new
	}
	return u, err
}

// refUpdate returns a ref's move, if it has one, and the reflog entries that lead through the commits that were left to
// its new commit. git reflog lists only the new id of each entry, so the old commit gets an entry if it has none.
func (p plan) refUpdate(ref string, left []record) (update, error) {
	u := update{ref: ref}
	u.value, u.moves = p.after[ref]
	if u.replacesLog = u.isDeletion(); u.replacesLog || ref != head && !strings.HasPrefix(ref, "refs/") {
		return u, nil
	}
	from, _, errBefore := p.resolve(ref, p.before)
	to, _, errAfter := p.resolve(ref, p.after)
	if err := cmp.Or(errBefore, errAfter); err != nil || !u.moves && from == to && len(left) == 0 {
		return u, err
	}
	log, err := p.log(ref)
	last := ""
	if len(log) > 0 {
		last = log[len(log)-1].new
	}
	add := func(id, message string) {
		u.log = append(u.log, logEntry{last, id, ownName, "contain@localhost", int(time.Now().Unix()), 0, message})
		last = id
	}
	for _, commit := range append([]record{{from, "before"}}, left...) {
		if commit.name != "" && commit.name != last {
			add(commit.name, fmt.Sprintf("%s (%.*s)", p.message, maxMessage/2, commit.data))
		}
	}
	// This is how git knows where "git checkout -" leads, and what a detached HEAD is called.
	if was := p.before[ref]; ref == head && u.moves && to != "" && (!p.isID(was) || !p.isID(u.value)) {
		name := func(value string) string { return shortName(strings.TrimPrefix(value, symbolic)) }
		add(to, fmt.Sprintf("checkout: moving from %.*s to %.*s", maxMessage/2, name(was), maxMessage/2, name(u.value)))
	}
	if last != "" || to != "" {
		add(to, p.message)
	}
	return u, err
}

// logInOtherWorktrees adds to the reflog of each other HEAD whose branch moved. The refs have moved by now, and the
// branch's own reflog has the entry, so a work tree that is locked or damaged is left as it is.
func (p plan) logInOtherWorktrees() {
	isOwn := func(ref, _ string) bool { return isPerWorktree(ref) }
	maps.DeleteFunc(p.before, isOwn)
	maps.DeleteFunc(p.after, isOwn)
	dirs := []string{p.common}
	linked, _ := gitdata.ReadDir(p.common + "/worktrees")
	for _, entry := range linked {
		dirs = append(dirs, p.common+"/worktrees/"+entry.Name())
	}
	for _, dir := range dirs {
		if dir == p.dir || len(p.after) == 0 {
			continue
		}
		if other, err := Open(dir); err == nil && other.common == p.common {
			_ = plan{other.view(), p.message, p.before, p.after}.logHead()
		}
	}
}

func (p plan) logHead() error {
	// The first look takes no lock, since most work trees are on other branches.
	if u, err := p.refUpdate(head, nil); err != nil || len(u.log) == 0 {
		return err
	}
	t := p.beginLocked(p.logLocks(head))
	defer t.end()
	p.view = p.Repository.view()
	u, err := p.refUpdate(head, nil)
	t.fail(err)
	t.fail(p.stage(t, []update{u}))
	return t.commit()
}
