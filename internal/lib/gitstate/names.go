package gitstate

import (
	"path"
	"slices"
	"strings"
)

const (
	head       = "HEAD"
	stashRef   = "refs/stash"
	stashLog   = "logs/" + stashRef
	indexFile  = "index"
	packedFile = "packed-refs"
	tableList  = "reftable/tables.list"
	lockSuffix = ".lock"

	branches = "refs/heads/"
	remotes  = "refs/remotes/"
	tags     = "refs/tags/"

	// symbolic starts the value of a symbolic ref.
	symbolic = "ref: "
	// maxName bounds a ref's name.
	maxName = 4096
)

// Role is what a path in a git directory is to undo.
type Role int

const (
	// Ordinary paths, such as config, hooks and a left-over lock file, mean what their bytes say.
	Ordinary Role = iota
	// Carried paths hold refs, index entries or stashes. Facts stand for their bytes.
	Carried
	// Reflog paths are logs and all beneath it, except the list of stashes.
	Reflog
	// Object paths are named by their contents. They are never removed, and are brought back if they were deleted.
	Object
	// Scratch paths mean nothing, or git derives them from other paths.
	Scratch
)

// roles gives the role of the first pattern that matches a path or one of its ancestor directories.
var roles = []struct {
	role     Role
	patterns []string
}{
	{Carried, strings.Fields("HEAD index packed-refs refs reftable " + stashLog)},
	{Reflog, []string{"logs"}},
	{Scratch, strings.Fields(`*_EDITMSG EDIT_DESCRIPTION ORIG_HEAD FETCH_HEAD AUTO_MERGE info/refs info/refs_* gc.pid
		gc.log packed-refs.new index.stash.* sharedindex_* rr-cache lfs/tmp lfs/cache lfs/incomplete objects/tmp_*
		objects/??/tmp_* objects/pack/tmp_* objects/pack/.tmp-* objects/pack/multi-pack-index* objects/info/packs*
		objects/info/commit-graph*`)},
	{Object, strings.Fields(`objects/[0-9a-f][0-9a-f] objects/pack/pack-* objects/pack/loose-* lfs/objects
		sharedindex.*`)},
}

// RoleOf returns the role of a path that is relative to its nearest git directory.
func RoleOf(relative string) Role {
	switch {
	case strings.HasSuffix(relative, lockSuffix), strings.HasPrefix(relative, "refs/") && !isRefName(relative):
		return Ordinary
	case relative == "objects", relative == "objects/pack":
		return Object
	case relative == "objects/info":
		return Scratch
	}
	for _, each := range roles {
		if slices.ContainsFunc(each.patterns, func(pattern string) bool { return matchesStart(pattern, relative) }) {
			return each.role
		}
	}
	return Ordinary
}

// matchesStart reports whether a pattern matches the leading components of a path.
func matchesStart(pattern, name string) bool {
	for part := range strings.SplitSeq(pattern, "/") {
		var component string
		component, name, _ = strings.Cut(name, "/")
		if isMatch, _ := path.Match(part, component); !isMatch { // the patterns are all valid
			return false
		}
	}
	return true
}

// byteSet marks some bytes, for loops that run over every ref of a large repository.
type byteSet [256]bool

func setOf(members string) (set byteSet) {
	for _, c := range []byte(members) {
		set[c] = true
	}
	return set
}

var (
	hexDigits     = setOf("0123456789abcdef")
	bannedInNames = setOf(" ~^:?*[\\\x7f")
)

// isRefName reports whether git-check-ref-format(1) accepts a name, and the name is under refs/ or is a root ref such
// as HEAD.
func isRefName(name string) bool {
	rest, isUnderRefs := strings.CutPrefix(name, "refs/")
	if name == "" || len(name) > maxName {
		return false
	} else if !isUnderRefs {
		return strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-") == ""
	}
	previous := byte('/')
	for i := range len(rest) {
		c := rest[i]
		switch {
		case c < ' ', bannedInNames[c], c == '{' && previous == '@', c == '.' && (previous == '.' || previous == '/'):
			return false
		case c == '/' && (previous == '/' || strings.HasSuffix(rest[:i], lockSuffix)):
			return false
		}
		previous = c
	}
	return previous != '/' && previous != '.' && !strings.HasSuffix(rest, lockSuffix)
}

// isFact reports whether a ref's value is a fact. The list of stashes determines refs/stash, and git overwrites the
// other two refs in passing.
func isFact(ref string) bool { return ref != stashRef && ref != "ORIG_HEAD" && ref != "AUTO_MERGE" }

// isPerWorktree reports whether each work tree has a ref of its own by this name.
func isPerWorktree(ref string) bool {
	rest, isUnderRefs := strings.CutPrefix(ref, "refs/")
	group, _, isGrouped := strings.Cut(rest, "/")
	return !isUnderRefs || isGrouped && (group == "bisect" || group == "rewritten" || group == "worktree")
}

// isEntryName reports whether a path stays inside the work tree and outside every .git.
func isEntryName(name string) bool {
	for part := range strings.SplitSeq(strings.TrimSuffix(name, "/"), "/") {
		if part == "" || part == "." || part == ".." || strings.EqualFold(part, ".git") {
			return false
		}
	}
	return !strings.Contains(name, "\x00")
}

// isID reports whether a text is an object id in this repository.
func (r *Repository) isID(text string) bool {
	for i := range len(text) {
		if !hexDigits[text[i]] {
			return false
		}
	}
	return len(text) == 2*r.idSize
}

func (r *Repository) isRefValue(text string) bool {
	if target, isSymbolic := strings.CutPrefix(text, symbolic); isSymbolic {
		return isRefName(target)
	}
	return r.isID(text)
}
