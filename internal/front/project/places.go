package project

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/resolve"
)

// The functions that follow return "" without a home directory.

// Caches returns the directory that holds every project's caches.
func Caches() string { return ours("XDG_CACHE_HOME", ".cache") }

// States returns the directory that holds every project's private directories.
func States() string { return ours("XDG_STATE_HOME", ".local/state") }

// Config returns the directory of the user's own profiles and additions.
func Config() string { return ours("XDG_CONFIG_HOME", ".config") }

// Journals returns the directory that holds every project's journals.
func Journals() string { return Beneath(States(), "journals") }

// Held returns the directory that holds every project's held changes.
func Held() string { return Beneath(States(), "held") }

// HeldFor returns the canonical directory of a project's held changes.
func HeldFor(root string) string { return Beneath(resolve.Canonical(Held()), Key(root)) }

// Beneath joins names to a directory. It returns "" if the directory is "", as it is without a home directory.
func Beneath(dir string, names ...string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, filepath.Join(names...))
}

// Reserved returns the directories that no session may change, and the directories in them that no session may
// read. Each is also given as it is for a shell that sets no XDG variable.
func Reserved() (unchangeable, unreadable []string) {
	state, config := ours("", ".local/state"), ours("", ".config")
	stores := []string{Journals(), Beneath(state, "journals"), Held(), Beneath(state, "held")}
	tidy := func(dirs ...string) []string {
		dirs = slices.Compact(append(dirs, stores...))
		return slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" })
	}
	return tidy(Config(), config), tidy(Beneath(Config(), "projects"), Beneath(config, "projects"))
}

func ours(variable, inHome string) string { return Beneath(EnvDir(variable, inHome), "contain") }

// Key returns the name that a canonical path has in Caches, States and Journals.
func Key(canonical string) string {
	sum := sha256.Sum256([]byte(canonical))
	return fmt.Sprintf("%.40s-%x", strings.Map(plainRune, filepath.Base(canonical)), sum[:12])
}

// plainRune keeps a name free of what tools take for a separator.
func plainRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// Additions returns the file of the user's own settings for a canonical directory.
func Additions(dir string) string { return Beneath(Config(), "projects", dir+".toml") }

// Store returns where the host keeps the contents of a private directory between runs.
func Store(root, dir string) string { return Beneath(States(), storeIn(Key(root), dir)) }

func storeIn(key, dir string) string { return filepath.Join(key, "private", Key(dir)) }

// MakeStore makes the directory that Store returns, if need be.
func MakeStore(root, dir string) error {
	store := Store(root, dir)
	if err := os.MkdirAll(store, 0o700); err != nil {
		return err
	}
	if rest := store[len(States()):]; resolve.Canonical(store) != resolve.Canonical(States())+rest {
		return fmt.Errorf("%s leads through a symlink, which a contained program could have made; remove that", store)
	}
	return nil
}

// labelFile says whose a directory of caches or state is. Its time is that of the last run.
const labelFile = "project.json"

type label struct {
	Version int    `json:"v"`
	Root    string `json:"root"`
	// Bytes is the root, if that is not UTF-8.
	Bytes job.Text `json:"bytes,omitempty"`
}

// NoteUse labels a project's directory in Caches or States, which must exist.
func NoteUse(base, root string) error {
	dir, err := os.OpenRoot(filepath.Join(base, Key(root)))
	if err != nil {
		return err
	}
	defer dir.Close()
	if now := time.Now(); dir.Chtimes(labelFile, now, now) == nil {
		return nil
	}
	l := label{Version: 1, Root: strings.ToValidUTF8(root, "?")}
	if l.Root != root {
		l.Bytes = job.Text(root)
	}
	text, err := json.Marshal(l)
	return errors.Join(err, dir.WriteFile(labelFile, append(text, '\n'), 0o600))
}
