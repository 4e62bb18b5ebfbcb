package gitdata

import (
	"path/filepath"
	"slices"
	"strings"
)

// A setting is harmless if it does not make a git outside the sandbox run a program, contact another place, send more,
// or write or discard more. A setting that is not listed is not harmless: git and its add-ons gain settings, and no
// list of dangerous settings stays complete. Where a remote leads depends on other settings too; see Remotes.

// harmlessNames lists, by section, the settings that are harmless whatever their value. "*" stands for every name.
var harmlessNames = map[string]string{
	"advice": "*", "color": "*", "column": "*", "pretty": "*",

	"add":    "ignoreerrors",
	"am":     "keepcr messageid threeway",
	"apply":  "ignorewhitespace whitespace",
	"author": "email name",
	"blame":  "blankboundary coloring date markignoredlines markunblamablelines showemail showroot",
	"branch": `autosetupmerge autosetuprebase description gh-merge-base github-pr-base-branch github-pr-owner-number
		merge rebase sort vscode-merge-base`,
	"checkout":  "guess thresholdforparallelism workers",
	"commit":    "cleanup gpgsign status verbose",
	"committer": "email name",
	"core": `abbrev autocrlf bare bigfilethreshold checkstat commentchar commentstring commitgraph compression eol
		filemode fscache ignorecase longpaths multipackindex precomposeunicode preloadindex quotepath
		repositoryformatversion safecrlf sparsecheckout sparsecheckoutcone splitindex symlinks trustctime
		untrackedcache whitespace`,
	"diff": `algorithm colormoved colormovedws context ignoresubmodules indentheuristic mnemonicprefix noprefix
		renamelimit renames submodule xfuncname`,
	"extensions":  "compatobjectformat noop objectformat relativeworktrees worktreeconfig",
	"feature":     "experimental manyfiles",
	"fetch":       "parallel prune showforcedupdates writecommitgraph",
	"format":      "numbered pretty signoff subjectprefix",
	"gc":          "aggressivedepth aggressivewindow auto autodetach autopacklimit cruftpacks writecommitgraph",
	"gpg":         "format",
	"grep":        "column extendedregexp fullname linenumber patterntype threads",
	"http":        "lowspeedlimit lowspeedtime postbuffer version",
	"i18n":        "commitencoding logoutputencoding",
	"index":       "skiphash sparse threads version",
	"init":        "defaultbranch",
	"lfs":         "access concurrenttransfers fetchexclude fetchinclude locksverify repositoryformatversion",
	"log":         "abbrevcommit date decorate diffmerges excludedecoration follow graphcolors mailmap showroot",
	"maintenance": "auto autodetach",
	"merge":       "autostash conflictstyle ff log name renamelimit renames renormalize stat",
	"notes":       "displayref rewritemode rewriteref",
	"options": `allow-empty allow-empty-message allow-ff allow-rerere-auto default-msg-cleanup drop-redundant-commits
		edit gpg-sign keep-redundant-commits mainline no-commit record-origin signoff strategy-option`,
	"pack":     "compression deltacachesize depth packsizelimit threads window windowmemory",
	"protocol": "version",
	"pull":     "autostash ff rebase",
	"push":     "autosetupremote",
	"rebase": `abbreviatecommands autosquash autostash backend forkpoint missingcommitscheck rebasemerges stat
		updaterefs`,
	"remote": "followremotehead prune skipdefaultupdate skipfetchall tagopt",
	"rerere": "autoupdate enabled",
	"stash":  "showincludeuntracked showpatch showstat",
	"status": `aheadbehind branch relativepaths renamelimit renames short showstash showuntrackedfiles
		submodulesummary`,
	"submodule":   "active branch fetchjobs ignore shallow",
	"tag":         "forcesignannotated gpgsign sort",
	"user":        "email name signingkey useconfigonly",
	"versionsort": "suffix",
	"worktree":    "guessremote userelativepaths",
}

// harmlessValues holds the settings that are harmless only with some values.
var harmlessValues = map[string]func(string) bool{
	"blame.ignorerevsfile":    filepath.IsLocal,
	"branch.pushremote":       isPlainAddress,
	"branch.remote":           isPlainAddress,
	"core.fsmonitor":          oneOf("true false"),
	"core.logallrefupdates":   oneOf("true always"),
	"extensions.refstorage":   oneOf("files reftable"), // a URL would move the refs to another directory
	"fetch.recursesubmodules": oneOf("false no"),
	"log.showsignature":       oneOf("false"),
	"options.strategy":        IsStrategy,
	"push.default":            oneOf("current nothing simple"), // the others push more branches, or to another name
	"remote.gh-resolved":      oneOf("base"),
	"remote.url":              isPlainAddress,
	"submodule.recurse":       oneOf("false"),
	"submodule.update":        oneOf("checkout merge none rebase"),
	"submodule.url":           isPlainAddress,
}

// serverNames are what git init --bare and the usual set-up of a server write. They decide about refs and modes, which
// a session could change directly.
var serverNames = map[string]string{
	"core":       "sharedrepository",
	"receive":    "denydeletes denynonfastforwards fsckobjects",
	"uploadpack": "allowanysha1inwant allowfilter",
}

func isAmong(word, words string) bool { return slices.Contains(strings.Fields(words), word) }

func oneOf(values string) func(string) bool {
	return func(value string) bool { return isAmong(value, values) }
}

// IsHarmless reports whether a setting is known to be harmless by itself.
func (s Setting) IsHarmless() bool {
	switch check := harmlessValues[s.Section+"."+s.Name]; {
	case s.Section == "remote" && !isRemoteName(s.Subsection):
		return false
	case s.Section == "alias":
		return isReadOnlyCommand(strings.Fields(s.Value))
	case check != nil:
		return check(s.Value)
	}
	return harmlessNames[s.Section] == "*" || isAmong(s.Name, harmlessNames[s.Section])
}

// IsForServers reports whether a setting is harmless in a repository that has no work tree.
func (s Setting) IsForServers() bool { return isAmong(s.Name, serverNames[s.Section]) }

// isReadOnlyCommand admits an alias only if it changes nothing, since it may replace an alias that is typed by habit.
func isReadOnlyCommand(words []string) bool {
	writesFile := func(word string) bool { return strings.HasPrefix(word, "--ou") }
	return len(words) > 0 && isAmong(words[0], "blame diff log shortlog show status") &&
		isWord(strings.Join(words, "")) && !slices.ContainsFunc(words, writesFile)
}

// isWord reports whether a value can be neither a path nor a shell command.
func isWord(value string) bool { return strings.Trim(value, nameBytes) == "" }

// IsStrategy reports whether a name is a built-in merge strategy. For any other name, git runs a program.
func IsStrategy(name string) bool { return isAmong(name, "octopus ort ours recursive resolve subtree") }

// Commands returns the lines of a rebase's to-do list that run a program.
func Commands(todo string) (lines []string) {
	for line := range strings.Lines(todo) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "x") || strings.HasPrefix(line, "exec") {
			lines = append(lines, line)
		}
	}
	return lines
}

// applyOptions are the options that git am passes on to git apply. Some others write files outside the work tree.
var applyOptions = strings.Fields(`--whitespace= --ignore-space-change --ignore-whitespace --directory= --exclude=
	--include= -C -p --reject`)

// AreApplyOptions reports whether a text has only what git am saves for git apply: options, each in single quotes.
func AreApplyOptions(text string) bool {
	for rest := strings.TrimSpace(text); rest != ""; rest = strings.TrimPrefix(rest, " ") {
		quoted, isOpened := strings.CutPrefix(rest, "'")
		option, after, isClosed := strings.Cut(quoted, "'")
		isPrefix := func(known string) bool { return strings.HasPrefix(option, known) }
		if !isOpened || !isClosed || !slices.ContainsFunc(applyOptions, isPrefix) {
			return false
		}
		rest = after
	}
	return true
}

// IsTableList reports whether a reftable's list names only files in its own directory. Git deletes the listed files.
func IsTableList(text string) bool { return !strings.ContainsAny(text, "/\x00") }
