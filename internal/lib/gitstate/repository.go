package gitstate

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
)

// Repository is a git directory and its formats. It holds no file open, and each method reads the present state.
type Repository struct {
	dir, common string
	idSize      int
	isReftable  bool
	isPartial   bool
}

// Open takes the canonical path of a git directory.
func Open(gitDir string) (*Repository, error) {
	if !IsGitDir(gitDir) {
		return nil, fmt.Errorf("%s is not a git directory", gitDir)
	}
	r := &Repository{dir: gitDir, common: gitDir, idSize: sha1.Size}
	pointer, err := readOptional(gitDir + "/commondir")
	if err != nil {
		return nil, err
	}
	if pointer != "" {
		// Git makes no other layout, and any other would let a session aim Apply at a repository of its choice.
		r.common = path.Clean(gitdir.From(gitDir, strings.TrimRight(pointer, "\r\n")))
		if path.Dir(gitDir) != r.common+"/worktrees" {
			return nil, fmt.Errorf("%s is not among the work trees of its common directory", gitDir)
		}
	}
	if err := r.readFormats(); err != nil {
		return nil, fmt.Errorf("the configuration of %s: %w", r.common, err)
	}
	return r, nil
}

// readFormats follows no include, since git follows none for these settings.
func (r *Repository) readFormats() error {
	text, err := readOptional(r.common + "/config")
	if err != nil {
		return err
	}
	settings, err := gitdata.ParseConfig(text)
	for _, s := range settings {
		switch key := s.Key(); {
		case key == "extensions.objectformat" && s.Value == "sha1":
			r.idSize = sha1.Size
		case key == "extensions.objectformat" && s.Value == "sha256":
			r.idSize = sha256.Size
		case key == "extensions.refstorage" && (s.Value == "files" || s.Value == "reftable"):
			r.isReftable = s.Value == "reftable"
		case key == "extensions.objectformat", key == "extensions.refstorage":
			return fmt.Errorf("%s has the unknown value %q", key, s.Value)
		case s.NamesPromisor():
			r.isPartial = true
		}
	}
	return err
}

// CommonDir returns the directory that holds what the repository's work trees share.
func (r *Repository) CommonDir() string { return r.common }

func (r *Repository) isLinked() bool { return r.dir != r.common }

func (r *Repository) objects() gitdata.Objects { return gitdata.Objects(r.common + "/objects") }

// home returns the directory that holds a ref.
func (r *Repository) home(ref string) string {
	if isPerWorktree(ref) {
		return r.dir
	}
	return r.common
}

// store is the refs and reflogs of one directory, in one of git's two formats.
type store interface {
	// value returns "" for an absent ref.
	value(ref string) (string, error)
	// names returns a record for each ref under refs/. The data is not empty, but need not be the ref's value.
	names() (records, error)
	// log returns the oldest entry first.
	log(ref string) ([]logEntry, error)
	stage(t *transaction, updates []update) error
}

// view reads a repository for one operation, and parses each large file at most once.
type view struct {
	*Repository
	stores map[string]store
	index  func() (index, error)
}

func (r *Repository) view() view {
	readIndex := func() (index, error) { return r.readIndex(r.dir + "/" + indexFile) }
	return view{r, map[string]store{}, sync.OnceValues(readIndex)}
}

func (v view) storeOf(ref string) (store, error) {
	dir := v.home(ref)
	if !v.isReftable {
		return fileStore{v.Repository, dir}, nil
	}
	if v.stores[dir] == nil {
		s, err := v.readStack(dir, dir+"/"+tableList)
		if err != nil {
			return nil, err
		}
		v.stores[dir] = s
	}
	return v.stores[dir], nil
}

func (v view) ref(name string) (string, error) {
	s, err := v.storeOf(name)
	if err != nil {
		return "", err
	}
	return s.value(name)
}

func (v view) log(name string) ([]logEntry, error) {
	s, err := v.storeOf(name)
	if err != nil {
		return nil, err
	}
	return s.log(name)
}

// resolve follows symbolic refs as if some refs had other values. It returns the id, which is "" for an unborn branch
// or a loop, and the names on the way.
func (v view) resolve(name string, assumed map[string]string) (id string, chain []string, err error) {
	const maxDepth = 5 // git's limit
	for range maxDepth {
		chain = append(chain, name)
		value, isAssumed := assumed[name]
		if !isAssumed {
			value, err = v.ref(name)
		}
		target, isSymbolic := strings.CutPrefix(value, symbolic)
		if !isSymbolic {
			return value, chain, err
		}
		name = target
	}
	return "", chain, nil
}

// check refuses a key that could name a file other than a ref's.
func (r *Repository) check(key Key) error {
	// Without reftables, a root ref other than HEAD is an ordinary file.
	isStored := r.isReftable || key.Name == head || strings.HasPrefix(key.Name, "refs/")
	isRef := key.Kind == Ref && isStored && isRefName(key.Name) && isFact(key.Name)
	if isRef || key.Kind == Entry || key.Kind == Stash && r.isID(key.Name) {
		return nil
	}
	return fmt.Errorf("%q is not a valid name for a %s", key.Name, key.Kind)
}

func (v view) value(key Key) (string, error) {
	if err := v.check(key); err != nil {
		return "", err
	}
	switch key.Kind {
	case Entry:
		x, err := v.index()
		return x.entries.named(key.Name).value(Entry), err
	case Stash:
		log, err := v.log(stashRef)
		return stashesOf(log).named(key.Name).value(Stash), err
	}
	return v.ref(key.Name)
}

// Values returns the present value of each key.
func (r *Repository) Values(keys []Key) (values []string, err error) {
	v := r.view()
	values = make([]string, len(keys))
	for i, key := range keys {
		if values[i], err = v.value(key); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Lacks reports whether an object that a change's new value names is certainly missing. It answers false for a partial
// clone and for a repository with alternates, where git may find the object elsewhere.
func (r *Repository) Lacks(c Change) bool {
	var ids []string
	switch {
	case c.New == "" || r.isPartial:
	case c.Kind == Ref:
		ids = []string{c.New}
	case c.Kind == Stash:
		ids = []string{c.Name}
	case c.Kind == Entry:
		stages, _ := r.parseEntry(c.New) // Apply reports a value that is not valid
		for _, s := range stages {
			if s.mode != gitlinkMode && s.flags&intentToAdd == 0 {
				ids = append(ids, s.hexID())
			}
		}
	}
	if !slices.ContainsFunc(ids, r.objects().Lacks) {
		return false
	}
	alternates, err := readOptional(r.common + "/objects/info/alternates")
	return err == nil && strings.TrimSpace(alternates) == ""
}

// LastMove returns the author's name, the message and the time of a ref's newest reflog entry, or zero values.
func (r *Repository) LastMove(ref string) (who, message string, when time.Time) {
	if !isRefName(ref) {
		return "", "", time.Time{}
	}
	log, err := r.view().log(ref)
	if err != nil || len(log) == 0 {
		return "", "", time.Time{}
	}
	last := log[len(log)-1]
	return last.name, last.message, time.Unix(int64(last.seconds), 0)
}

// HasSwitchedFrom reports whether HEAD's reflog shows that git has checked something out in place of a commit, at or
// after a time.
func (r *Repository) HasSwitchedFrom(id string, since time.Time) bool {
	log, _ := r.view().log(head) // a reflog that cannot be read shows nothing
	return id != "" && slices.ContainsFunc(log, func(e logEntry) bool {
		action, _, _ := strings.Cut(e.message, ":")
		isSwitch := action == "checkout" || strings.HasSuffix(action, "(start)")
		return isSwitch && e.old == id && e.name != ownName && int64(e.seconds) >= since.Unix()
	})
}

// Tracked returns a function that reports whether the index, as it is now, has a path. In a collapsed directory of a
// sparse index whose tree is unreadable, every path counts. The function is not safe for concurrent use.
func (r *Repository) Tracked() (func(path string) bool, error) {
	x, err := r.view().index()
	if err != nil {
		return nil, err
	}
	trees := r.history()
	return func(path string) bool {
		dir, isCollapsed := x.collapsedAbove(path)
		if !isCollapsed {
			return len(x.entries.named(path)) > 0
		}
		found, isKnown := trees.lookUp(stageOf(dir.data).hexID(), path[len(dir.name):])
		return !isKnown || found.mode != 0 && found.mode != treeMode
	}, nil
}

// Obstacles returns, for each change that would make a ref or an index entry, a name that stays and is in its way, as a
// is in the way of a/b. Apply would refuse such a change.
func (r *Repository) Obstacles(changes []Change) map[Key]string {
	v, obstacles, changed := r.view(), map[Key]string{}, map[Kind]records{}
	for _, c := range changes {
		changed[c.Kind] = append(changed[c.Kind], record{c.Name, c.New})
	}
	after := map[Kind]records{}
	for _, c := range changes {
		if c.Kind == Stash || c.Old != "" {
			continue
		} else if _, isRead := after[c.Kind]; !isRead {
			slices.SortFunc(changed[c.Kind], byName)
			after[c.Kind] = v.names(c.Kind).with(changed[c.Kind])
		}
		if other := after[c.Kind].clash(c.Name, func(r record) bool { return !r.isDeletion() }); other != "" {
			obstacles[c.Key] = other
		}
	}
	return obstacles
}

// names returns the index's entries or the shared refs, or none if they cannot be read.
func (v view) names(kind Kind) (all records) {
	if kind == Entry {
		x, _ := v.index()
		return x.entries
	} else if refs, err := v.storeOf(branches); err == nil {
		all, _ = refs.names()
	}
	return all
}
