package journal

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// A token is a word that one actor wrote once: in a file, as a row, or as the message of a commit or a stash.
type token struct {
	// The author wrote the token, and the owner last put it in a file. An undo of either may remove it.
	author, owner *actor
	// isContested says that another actor may have had the file open when the token was written.
	isContested bool
	// revivedBy has the sessions whose undo has brought the token back, so that a redo may remove it again.
	revivedBy []*actor
}

var tokenPattern = regexp.MustCompile(`TOKEN\d+X`)

func (w *world) newToken(owner *actor) string {
	text := fmt.Sprint("TOKEN", len(w.tokens), "X")
	w.tokens[text] = &token{author: owner, owner: owner}
	return text
}

// scanFiles returns the inodes that hold each token.
func (w *world) scanFiles() map[string][]uint64 {
	copies := map[string][]uint64{}
	for _, path := range slices.Concat(w.list("src", 0), w.list("churn", 0), w.list("notes", 0)) {
		for _, text := range tokenPattern.FindAllString(w.Read(path), -1) {
			if inode := inodeOf(w.Fixture, path); !slices.Contains(copies[text], inode) {
				copies[text] = append(copies[text], inode)
			}
		}
	}
	return copies
}

// account follows the tokens in files through an actor's step.
func (w *world) account(a *actor) {
	copies := w.scanFiles()
	for text, inodes := range copies {
		token := w.tokens[text]
		if token == nil || len(inodes) <= len(w.copies[text]) {
			continue // Churn can overwrite a part of a token.
		}
		// What a session's git checks out is that session's work, whoever first wrote it.
		if a != w.human {
			token.owner = a
		}
		for _, s := range w.sessions {
			token.isContested = token.isContested || s != a && slices.Contains(inodes, s.held)
		}
	}
	w.copies = copies
}

// survey checks the repository and the database, and returns every token that is in the project now.
func (w *world) survey() []string {
	w.T.Helper()
	messages := w.human.run("git fsck --no-dangling", "git log --format=%s main && git stash list --format=%gs")
	var version string
	for _, name := range []string{"dev.db", "dev.db-wal", "dev.db-journal"} {
		if exists(w.Path(name)) {
			version += name + w.Read(name)
		}
	}
	if _, isKnown := w.rows[version]; !isKnown {
		w.rows[version] = query(w.Fixture, "select x from t")
	}
	w.copies = w.scanFiles()
	inFiles := slices.Collect(maps.Keys(w.copies))
	found := slices.Concat(tokenPattern.FindAllString(messages, -1), w.rows[version], inFiles)
	return slices.DeleteFunc(found, func(text string) bool { return w.tokens[text] == nil })
}

// missing returns the tokens of before that are not in after and are not a session's own.
func (w *world) missing(before, after []string, s *actor) []string {
	return slices.DeleteFunc(slices.Clone(before), func(text string) bool {
		return w.tokens[text].author == s || w.tokens[text].owner == s || slices.Contains(after, text)
	})
}

// snapshot is the state of all that sessions change. The -shm file has no data, and SQLite builds it again.
func (w *world) snapshot() Tree {
	state := w.Tree().Without(".git", "notes", "dev.db-shm")
	for _, path := range w.list("src", 0) {
		// Undo gives a tracked file the present time if a newer file stays, so that a build is not taken for current.
		state["/"+path] = timeInTree.ReplaceAllString(state["/"+path], "$1")
	}
	state[".git"] = w.human.run(describeRefs)
	return state
}

// A mark is what the test knows of the start of one part of a session.
type mark struct {
	state   Tree // nil once someone else has worked since, or the outcome of an undo is unknown
	hasWork bool // whether the session has taken a step in this part
}

// disturb notes that an actor has changed the project.
func (w *world) disturb(a *actor) {
	for _, s := range w.sessions {
		if s == a {
			s.marks[len(s.marks)-1].hasWork = true
		} else {
			s.forget(0)
		}
	}
}

// forget drops the states of the marks from one on.
func (a *actor) forget(first int) {
	for i := first; i < len(a.marks); i++ {
		a.marks[i].state = nil
	}
}

// lastPart returns the part that --last must take back, or -1 if the test cannot know.
func (a *actor) lastPart(now Tree) int {
	for n, m := range slices.Backward(a.marks) {
		if m.state == nil || m.hasWork && !differsInContent(m.state, now) {
			break
		} else if m.hasWork {
			return n
		}
	}
	return -1
}

// differsInContent reports whether two snapshots differ in more than times.
func differsInContent(a, b Tree) bool {
	return !maps.EqualFunc(a, b, func(x, y string) bool {
		return timeInTree.ReplaceAllString(x, "$1") == timeInTree.ReplaceAllString(y, "$1")
	})
}

// hasOnlyOtherTimes reports whether two snapshots differ in times alone, which undo takes for no change.
func hasOnlyOtherTimes(a, b Tree) bool { return !maps.Equal(a, b) && !differsInContent(a, b) }

var timeInTree = regexp.MustCompile(`^(\d+ \d+:\d+) \d+`)
