package project

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/room/overlay/held"
)

// Kept is what contain keeps for one project.
type Kept struct {
	// Root is empty if no run has said which project this is, as before caches had labels.
	Root string `json:"project,omitempty"`
	Key  string `json:"key"`
	// Gone says that the project's directory is not at its path. It may have been renamed, or be on an unmounted disk.
	Gone         bool      `json:"gone"`
	LastUsed     time.Time `json:"last_used"`
	CacheBytes   int64     `json:"cache_bytes"`
	PrivateBytes int64     `json:"private_bytes"`
	JournalBytes int64     `json:"journal_bytes"`

	sparesPrivate bool
}

// List returns what is kept for each project, the most recently used first.
func List() ([]*Kept, error) {
	isKey := regexp.MustCompile(`^\w*-[0-9a-f]{24}$`).MatchString
	all := map[string]*Kept{}
	for _, base := range []string{Caches(), States(), Held(), Journals()} {
		entries, err := os.ReadDir(base)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if key := entry.Name(); entry.IsDir() && isKey(key) {
				all[key] = cmp.Or(all[key], &Kept{Key: key})
				all[key].add(base)
			}
		}
	}
	byLastUse := func(a, b *Kept) int { return cmp.Or(b.LastUsed.Compare(a.LastUsed), cmp.Compare(a.Key, b.Key)) }
	return slices.SortedFunc(maps.Values(all), byLastUse), nil
}

func (k *Kept) add(base string) {
	dir := filepath.Join(base, k.Key)
	var l label
	text, _ := gitdir.ReadFile(filepath.Join(dir, labelFile))
	// A label that does not fit the name was not written by contain.
	if json.Unmarshal([]byte(text), &l) == nil && Key(cmp.Or(string(l.Bytes), l.Root)) == k.Key {
		k.Root = cmp.Or(string(l.Bytes), l.Root)
		_, err := os.Lstat(k.Root)
		k.Gone = errors.Is(err, fs.ErrNotExist)
	}
	size := &k.CacheBytes
	if base == States() || base == Held() {
		size = &k.PrivateBytes
	} else if base == Journals() {
		size = &k.JournalBytes
	}
	tmp := filepath.Join(States(), k.tmp())
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // what cannot be read is not counted
		}
		info, err := entry.Info()
		isOwn := name == filepath.Join(dir, labelFile) || base == Held() && filepath.Dir(name) == dir
		if err == nil && info.Mode().IsRegular() && !isOwn {
			total := size
			if resolve.Within(name, tmp) {
				total = &k.CacheBytes
			}
			*total += min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512) // a hole takes no space
		}
		if err == nil && info.ModTime().After(k.LastUsed) && (name == dir || filepath.Dir(name) == dir) {
			k.LastUsed = info.ModTime()
		}
		return nil
	})
}

// tmp returns the store of the private /tmp, relative to States. It counts as a cache, since nobody relies on it.
func (k *Kept) tmp() string { return storeIn(k.Key, "/tmp") }

// CachesAlone returns the part that the project's tools can make again.
func (k Kept) CachesAlone() *Kept {
	k.PrivateBytes, k.JournalBytes, k.sparesPrivate = 0, 0, true
	return &k
}

// Remove deletes what is kept, but for the journals, which go one by one since some may be in use.
func (k *Kept) Remove() error {
	err := scratch.RemoveTree(Caches(), k.Key)
	if k.sparesPrivate {
		return errors.Join(err, scratch.RemoveTree(States(), k.tmp()))
	}
	if Held() != "" {
		err = errors.Join(err, held.Clear(resolve.Canonical(Held()), k.Key))
	}
	return errors.Join(err, scratch.RemoveTree(States(), k.Key))
}

// Waiting counts the held changes that Remove would take.
func (k *Kept) Waiting() int {
	if k.sparesPrivate || Held() == "" {
		return 0
	}
	return len(held.Peek(Beneath(resolve.Canonical(Held()), k.Key)).Waiting())
}
