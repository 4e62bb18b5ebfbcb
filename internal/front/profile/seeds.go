package profile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/overlay/seed"
)

// Seed is a cache, and the user's own that it is filled from.
type Seed struct {
	Dir, Source string
	Lists       bool
	Only        string
}

func (b *builder) addSeeds(entry item) error {
	dir, source, hasArrow := strings.Cut(entry.text, " <- ")
	if !hasArrow {
		return errors.New(`a seed is written "DIR <- SOURCE", ` +
			`or "DIR <- SOURCE/*" if the directories in SOURCE may be listed`)
	}
	source, only, _ := strings.Cut(source, seed.OnlySeparator)
	source, lists := strings.CutSuffix(source, "/*")
	dirs, dirErr := b.host.paths(dir)
	sources, sourceErr := b.host.paths(source)
	sources = slices.DeleteFunc(sources, b.host.isDiverted)
	if err := errors.Join(dirErr, sourceErr, seed.Names(only).Check()); err != nil || len(sources) == 0 {
		return err
	}
	// A source that no longer exists may have left copies behind, so the first source is kept if none exists.
	source = sources[max(slices.IndexFunc(sources, exists), 0)]
	for _, dir := range dirs {
		b.addSeed(Seed{Dir: dir, Source: source, Lists: lists, Only: only})
	}
	return nil
}

// addSeed gives the supervisor a seed that is a directory. A seed that is a file is left for Create to copy.
func (b *builder) addSeed(each Seed) {
	h := b.host
	source, _ := os.Stat(each.Source) // it need not exist
	var copied os.FileInfo
	if source == nil && !h.InSession {
		copied, _ = os.Lstat(h.stored(each.Dir))
	}
	if known := cmp.Or(source, copied); known != nil && !known.IsDir() {
		dir := filepath.Dir(each.Dir)
		if h.privateAround(dir) != "" || touches(dir, h.writable) && !h.isDiverted(dir) {
			b.firstCopies = append(b.firstCopies, each)
		}
		return
	}
	if source != nil || copied != nil && exists(h.stored(each.Dir)+"/"+seed.ReceiptsDir) {
		b.own.Seeds = append(b.own.Seeds, each)
	}
	h.seeded = append(h.seeded, each)
}

// privateAround returns the innermost of the profiles' lasting private directories that holds a path, or "".
func (h *host) privateAround(path string) (around string) {
	for _, dir := range h.private {
		if dir != "/tmp" && resolve.Within(path, dir) && len(dir) > len(around) && !h.InSession {
			around = dir
		}
	}
	// What is granted beneath a private directory shows through, as the project's cache does in ~/.cache.
	showsThrough := func(tree string) bool {
		return resolve.Within(tree, resolve.Canonical(around)) && resolve.Within(resolve.Canonical(path), tree)
	}
	if around == "" || project.States() == "" || h.projectDirAround(path) != "" ||
		slices.ContainsFunc(h.writable, showsThrough) {
		return ""
	}
	return around
}

// stored returns where the host has what a session sees at a path.
func (h *host) stored(path string) string {
	if dir := h.privateAround(path); dir != "" {
		return project.Store(h.root, dir) + path[len(dir):]
	}
	return path
}

// projectDirAround returns the project's directory of caches or of state, if a path lies in one, or else "".
func (h *host) projectDirAround(path string) string {
	for _, base := range []string{project.Caches(), project.States()} {
		if dir := filepath.Join(base, project.Key(h.root)); base != "" && resolve.Within(path, dir) {
			return dir
		}
	}
	return ""
}

// seedNote is what is remembered about one seed's destination. It is kept where no session has a grant.
type seedNote struct {
	// Version is zero for a destination that is new, or was filled with no regard to what it held.
	Version int `json:"v"`
	// Given is what a seed of one file last handed over, or a hash of it.
	Given json.RawMessage `json:"given,omitempty"`
	// LeftOut are the parts of that file which the user has been told of.
	LeftOut []string `json:"left_out,omitempty"`

	file string
}

// withNote keeps other runs waiting while update works, and saves the note if update succeeds. A note lies beside the
// project's data, so that both are removed together.
func (h *host) withNote(destination string, update func(*seedNote) error) error {
	base := cmp.Or(h.projectDirAround(destination), project.States())
	if base == "" || h.InSession {
		return update(&seedNote{})
	}
	note := seedNote{file: filepath.Join(base, "seeds", project.Key(destination))}
	var file *os.File
	err := os.MkdirAll(filepath.Dir(note.file), 0o700)
	if err == nil {
		file, err = os.OpenFile(note.file, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	}
	if err != nil {
		return update(&seedNote{})
	}
	defer file.Close()
	for unix.Flock(int(file.Fd()), unix.LOCK_EX) == unix.EINTR { // a filesystem with no locks does without
	}
	before, _ := io.ReadAll(file)
	_ = json.Unmarshal(before, &note) // a damaged note counts as none
	if err := update(&note); err != nil {
		return err
	}
	note.Version = 1
	after, err := json.Marshal(note)
	if err == nil && string(after) != string(before) {
		_, err = file.WriteAt(after, 0)
		err = errors.Join(err, file.Truncate(int64(len(after))))
	}
	return err
}

// sweep takes out of one of the project's caches, once, what a seed would not hand over today. It is done even for a
// run that cannot have seeds, since that run can read the cache too.
func (h *host) sweep(each Seed) error {
	dir := h.stored(each.Dir)
	base := h.projectDirAround(dir)
	if base == "" || h.InSession {
		return nil
	}
	return h.withNote(dir, func(note *seedNote) error {
		if note.Version > 0 {
			return nil
		}
		s := seed.Seed{Source: resolve.Canonical(each.Source), Only: seed.Names(each.Only)}
		s.Dir = resolve.Canonical(base) + dir[len(base):]
		if err := s.Sweep(); err != nil {
			return fmt.Errorf("cannot take credentials out of %s: %w; contain cache clear removes it", dir, err)
		}
		return nil
	})
}
