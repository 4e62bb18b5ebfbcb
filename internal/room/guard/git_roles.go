package guard

import (
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
)

// In a git directory, the plain data is listed and all other files are held: git and its add-ons gain files that
// they obey, and no list of such files stays complete.

// role is what a file is to git.
type role uint8

// The roles from pointer on are judged by their contents.
const (
	noRole     role = iota // plain data, or not in a git directory
	structural             // HEAD, objects or refs
	unlisted               // making or changing it is held, and deleting it is not
	fixed                  // deleting it is held too
	hooksDir
	sampleHook
	hook
	pointer // a .git that is not a directory
	commonDir
	config
	options
	todoList
	strategy
	applyOptions
	tableList
)

func (r role) isJudged() bool { return r >= pointer }

// knownRoles is by path from a git directory, in lower case.
var knownRoles = map[string]role{
	"head": structural, "objects": structural, "refs": structural, "hooks": hooksDir,
	"commondir": commonDir, "config": config, "config.worktree": config,
	"sequencer/opts": options, "rebase-merge/git-rebase-todo": todoList, "rebase-merge/strategy": strategy,
	"rebase-apply/apply-opt": applyOptions, "reftable/tables.list": tableList,
	"objects/info/alternates": fixed, "objects/info/http-alternates": fixed, "git-daemon-export-ok": fixed,
	"annex/ssh.config": fixed,
}

var (
	// dataDirs contain only plain data, at any depth. A directory in modules is judged when it becomes a git directory.
	dataDirs = strings.Fields(`objects refs logs reftable rr-cache lfs lost-found modules notes_merge_worktree
		subtree-cache filter-repo annex fsmonitor--daemon`)
	// remoteDirs are where git once kept its remotes. It still reads them.
	remoteDirs = []string{"branches", "remotes"}

	// dataFiles has patterns for the plain data in the other directories. The key "." is the git directory itself.
	dataFiles = map[string][]string{
		".": strings.Fields(`index index.* sharedindex* packed-refs shallow shallow_* description gitdir locked
			gc.pid rebased-patches gitk.cache opencode fsmonitor--daemon.* .watchman-cookie-* t?????? _git2_*
			.probe-* ._*`),
		"info":      strings.Fields("attributes exclude lefthook.checksum refs refs_* sparse-checkout"),
		"sequencer": strings.Fields("abort-safety head todo"),
		"rebase-merge": strings.Fields(`allow_rerere_autoupdate amend author-script autostash cdate_is_adate
			current-fixups done drop_redundant_commits dropped end gpg_sign_opt head-name ignore_date interactive
			keep_redundant_commits message message-* msgnum *reschedule-failed-exec onto orig-head patch quiet
			refs-to-delete rewritten-* signoff squash-onto stopped-sha strategy_opts trailer update-refs verbose`),
		"rebase-apply": strings.Fields(`abort-safety allow_rerere_autoupdate applying author-script autostash
			dirtyindex final-commit gpg_sign_opt head-name info keep last messageid msg next onto orig-head
			original-commit patch patch-merge-* quiet quoted-cr rebasing rerere-autoupdate rewritten scissors sign
			signoff threeway verbose`),
	}
	// scratchFiles are the temporary files of git and of editors, and the notes that people leave in a git directory.
	scratchFiles = strings.Fields(`*.lock *.new *.backup *.bak *.orig *.tmp tmp* .tmp* sed?????? *~ .*.sw* .#* #*#
		*.patch *.diff *.txt *.md *.log`)
)

func matchesAny(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(text string) bool {
		matches, _ := path.Match(text, name)
		return matches
	})
}

// roleIn returns the role of a file of some kind, by its path from a git directory.
func roleIn(relative string, kind uint32) role {
	folded := pattern.Fold(relative)
	top, rest, _ := strings.Cut(folded, "/")
	switch r := knownRoles[folded]; {
	case r != noRole:
		return r
	case top == "hooks" && kind == unix.S_IFREG && !strings.Contains(rest, "/") && strings.HasSuffix(rest, ".sample"):
		return sampleHook
	case top == "hooks":
		return hook
	case top == "worktrees" && strings.Contains(rest, "/"):
		return roleIn(strings.SplitN(relative, "/", 3)[2], kind)
	case strings.HasPrefix(top, "ref_migration.") && rest != "": // git refs migrate builds the new refs there
		return roleIn(strings.SplitN(relative, "/", 2)[1], kind)
	case kind == unix.S_IFDIR, rest != "" && slices.Contains(dataDirs, top):
		return noRole
	case slices.Contains(remoteDirs, top):
		return fixed
	case isDataFile(relative), strings.HasPrefix(top, "revise."): // git revise edits its messages there
		return noRole
	}
	return unlisted
}

func isDataFile(relative string) bool {
	patterns, isKnownDir := dataFiles[pattern.Fold(path.Dir(relative))]
	name := path.Base(relative)
	// Git spells the files that it obeys in lower case. Capitals and digits mark pseudo-refs, messages and the like.
	isMarked := strings.ContainsAny(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789")
	return isKnownDir && (isMarked || matchesAny(name, patterns) || matchesAny(name, scratchFiles))
}

func roleAnywhere(f file) role {
	name := nameOf(f.path)
	switch {
	case name == ".git" && f.kind != unix.S_IFDIR:
		return pointer
	case name == "commondir" && f.sees(resolve.Dir(f.path)+"/HEAD"):
		return commonDir
	}
	if gitDir := gitDirAbove(f); gitDir != "" {
		return roleIn(f.path[len(gitDir)+1:], f.kind)
	}
	return noRole
}

// gitDirAbove returns the innermost git directory above f, or "". A work tree inside a git directory is not part of it.
func gitDirAbove(f file) string {
	// Testing a directory costs an lstat, so a directory is tested only if a name on the path suggests git.
	hasGitInPath := strings.Contains(pattern.Fold(f.path), ".git/")
	for child, dir := f.path, resolve.Dir(f.path); dir != "/"; child, dir = dir, resolve.Dir(dir) {
		isGitsOwn := child == f.path || isGitsSubdir(nameOf(child))
		if (hasGitInPath || isGitsOwn) && f.isGitDir(dir) {
			if !isGitsOwn && f.isInWorkTreeBeneath(dir) {
				return ""
			}
			return dir
		}
	}
	return ""
}

// mayBeListed reports whether a path could have a role other than unlisted, by its names alone.
func mayBeListed(canonical string) bool {
	folded := pattern.Fold(canonical)
	name := path.Base(folded)
	return name == ".git" || knownNames()[name] || strings.Contains(folded, "/hooks/") ||
		slices.ContainsFunc(remoteDirs, func(dir string) bool { return strings.Contains(folded, "/"+dir) })
}

var knownNames = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for known := range knownRoles {
		names[path.Base(known)] = true
	}
	return names
})

func isGitsSubdir(name string) bool {
	return name == "hooks" || name == "worktrees" || dataFiles[name] != nil ||
		slices.Contains(dataDirs, name) || slices.Contains(remoteDirs, name)
}

func (f file) isInWorkTreeBeneath(top string) bool {
	for dir := resolve.Dir(f.path); dir != top; dir = resolve.Dir(dir) {
		if st, err := resolve.Lstat(f.onDisk(dir + "/.git")); err == nil && st.Is(unix.S_IFREG) {
			return true
		}
	}
	return false
}

// wouldFreeFiles reports whether making dir a work tree would take its files out of a git directory's guards.
func wouldFreeFiles(dir string) bool {
	entries, err := list(dir)
	isContent := func(f file) bool { return nameOf(f.path) != ".git" }
	return gitDirAbove(file{path: dir}) != "" && (err != nil || slices.ContainsFunc(entries, isContent))
}
