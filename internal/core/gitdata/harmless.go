package gitdata

import (
	"slices"
	"strings"
)

// harmlessNames lists, by section, the settings that run nothing whatever their value.
// A "*" stands for every name. What is not listed is not harmless: git and its
// add-ons gain settings that run programs, and no list of those stays complete.
var harmlessNames = map[string]string{
	"add": "*", "advice": "*", "am": "*", "apply": "*", "author": "*", "checkout": "*", "clean": "*", "color": "*",
	"column": "*", "committer": "*", "feature": "*",
	"grep": "*", "i18n": "*", "index": "*", "log": "*", "notes": "*", "pack": "*", "pretty": "*", "push": "*",
	"repack": "*", "rerere": "*", "sparse": "*", "stash": "*", "status": "*", "tag": "*", "user": "*", "versionsort": "*", "worktree": "*",

	"blame":  "blankboundary coloring date ignorerevsfile markignoredlines markunblamablelines showemail showroot",
	"branch": "autosetupmerge autosetuprebase description gh-merge-base merge rebase sort vscode-merge-base",
	"commit": "cleanup gpgsign status verbose",
	"core": "abbrev autocrlf bare bigfilethreshold checkstat commentchar commentstring commitgraph compression eol excludesfile filemode fscache " +
		"fsync fsyncmethod fsyncobjectfiles ignorecase logallrefupdates longpaths multipackindex precomposeunicode preloadindex quotepath " +
		"repositoryformatversion safecrlf sharedrepository sparsecheckout sparsecheckoutcone splitindex symlinks trustctime untrackedcache whitespace",
	"diff":        "algorithm colormoved colormovedws context ignoresubmodules indentheuristic mnemonicprefix noprefix renamelimit renames submodule xfuncname",
	"extensions":  "compatobjectformat noop objectformat partialclone preciousobjects refstorage relativeworktrees worktreeconfig",
	"fetch":       "all fsckobjects parallel prune prunetags recursesubmodules showforcedupdates writecommitgraph",
	"format":      "numbered pretty signoff subjectprefix",
	"gc":          "aggressivedepth aggressivewindow auto autodetach autopacklimit cruftpacks pruneexpire reflogexpire reflogexpireunreachable writecommitgraph",
	"gpg":         "format",
	"http":        "lowspeedlimit lowspeedtime postbuffer version",
	"init":        "defaultbranch",
	"lfs":         "access concurrenttransfers fetchexclude fetchinclude locksverify repositoryformatversion",
	"maintenance": "auto strategy",
	"merge":       "autostash conflictstyle ff log name renamelimit renames renormalize stat",
	"options":     "allow-empty allow-empty-message allow-ff allow-rerere-auto default-msg-cleanup drop-redundant-commits edit gpg-sign keep-redundant-commits mainline no-commit record-origin signoff strategy-option",
	"protocol":    "version",
	"pull":        "autostash ff rebase",
	"rebase":      "abbreviatecommands autosquash autostash backend forkpoint missingcommitscheck rebasemerges stat updaterefs",
	"receive":     "denycurrentbranch denydeletes denynonfastforwards fsckobjects",
	"remote":      "fetch followremotehead gh-resolved mirror partialclonefilter promisor prune prunetags push skipdefaultupdate skipfetchall tagopt",
	"submodule":   "active branch fetchjobs fetchrecursesubmodules ignore recurse shallow",
	"transfer":    "fsckobjects",
	"uploadpack":  "allowanysha1inwant allowfilter",
}

// harmlessValues holds the settings that run a program only with some values.
var harmlessValues = map[string]func(string) bool{
	"branch.remote": isPlainAddress, "branch.pushremote": isPlainAddress, "remote.pushdefault": isPlainAddress,
	"remote.url": isPlainAddress, "remote.pushurl": isPlainAddress, "submodule.url": isPlainAddress,
	"submodule.update": IsWord, "options.strategy": IsWord,
	"core.fsmonitor": func(value string) bool { return value == "true" || value == "false" },
}

// aliasedCommands take no option that names a program.
var aliasedCommands = strings.Fields("add blame branch checkout cherry-pick commit diff log reflog reset restore shortlog show stash status switch tag")

// IsHarmless reports whether a setting is known to run no program, move no hooks and include no file.
func (s Setting) IsHarmless() bool {
	if s.Section == "alias" {
		words := strings.Fields(s.Value)
		return len(words) > 0 && slices.Contains(aliasedCommands, words[0]) && IsWord(strings.Join(words, ""))
	}
	if check := harmlessValues[s.Section+"."+s.Name]; check != nil {
		return check(s.Value)
	}
	names := harmlessNames[s.Section]
	return names == "*" || slices.Contains(strings.Fields(names), s.Name)
}

// IsWord reports whether a value can be neither a path nor a shell command.
func IsWord(value string) bool { return strings.Trim(value, nameBytes) == "" }

// isPlainAddress rules out "HELPER::ADDRESS", for which git runs the helper, and what ssh could take for an option.
func isPlainAddress(address string) bool {
	helper, _, hasHelper := strings.Cut(address, "::")
	return !strings.HasPrefix(address, "-") && (!hasHelper || strings.ContainsAny(helper, "/["))
}

// Commands returns the lines of a rebase's to-do list that run a program.
func Commands(todo string) (lines []string) {
	for line := range strings.Lines(todo) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "x") || strings.HasPrefix(line, "exec") {
			lines = append(lines, line)
		}
	}
	return lines
}
