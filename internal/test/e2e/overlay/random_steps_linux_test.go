package overlay

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// This file makes up the lines of the random test. A line may fail, as long as it does so in both projects.

// harmfulValue is in each of the git settings that would run a program.
const harmfulValue = "harmful"

// A line is one of these, with a new choice for each word in braces. A choice with a digit is made once for the line.
var (
	fileLines = []string{
		"echo {text} >{file}", "echo {text} >{new}", "echo {text} >>{file}", "echo {text} >>{new}", ": >{file}",
		"truncate -s 0 {file}", "set -C; echo {text} >{any}", "touch {any}", "sed -i '1i {text}' {file}",
		"sed -i s/=1/=2/ {file}", "mkdir {new}", "mkdir -p {new}/{name}", "rmdir {dir}", "rm {file}", "rm -f {any}",
		"rm -rf {old}", "rm -rf {dir1} && mkdir {dir1} && ls -A {dir1}", "mv {old} {new}", "mv {dir} {new}",
		"mv -T {file} {file}", "mv -T {dir} {dir}", "mv {old} {dir}", "mv -n {file} {any}",
		"mv -T {old1} {new1} && mv -T {new1} {old1}", "cp -aT {copy}", "cp -aT {copy}", "cp {file} {any}",
		"ln -s {link}", "ln -sfn {link}", "[ -f {file1} ] && chmod {mode} {file1}", "chmod {dirmode} {dir}",
		"chmod -R go-rx {dir}",
		"cd {dir} && pwd -P && ls -A . .. && echo {text} >{name}; cat *",
		"cd {dir} && mkdir -p {name1}/b && cd {name1}/b && pwd -P && ls -A ../..",
		"cd {dir} && rm -rf ./* && ls -A",
		"exec 3>>{file1}; echo {text} >&3; cat {file1}; echo {text} >&3; cat {file1}",
		"exec 3>{new1}; mv -T {new1} {new2}; echo {text} >&3; cat {new2}",
		"ls -AF {dir}", "find {dir} -name .git -prune -o -printf '%p %y\\n'", "cat {any}", "cat {file}",
		"stat -c '%s %a %F' {file}", "grep -r --exclude-dir=.git --exclude=.git = {dir}",
		"tar -c --exclude=.git {dir} | tar -t",
		`printf '#!/bin/sh\necho "ran $0"\n' >{new1} && chmod +x {new1} && ./{new1}`, "./tasks; .husky/pre-commit",
	}
	gitLines = []string{
		"git switch -q {branch}", "git switch -q {branch}", "git checkout -qf {branch}", "git switch -qm {branch}",
		"git checkout -q {branch} -- {any}", "git restore .", "git commit -qam {text}",
		"git add -A && git commit -qm {text}", "git stash", "git stash -u", "git stash pop", "git merge {branch}",
		"git merge {branch} || git merge --abort", "git rebase -q {branch} || git rebase --abort",
		"git reset -q --hard", "git reset --hard {branch}", "git clean -fd", "git clean -ffdx {dir}",
		"git mv {old} {tracked}", "git rm -rf {old}", "git status -s", "git status -s", "git diff --stat HEAD",
		"git log --oneline --all",
		"git -C {repository} config {harmless} {text}",
		"git -C {repository} config {harmful} 'echo " + harmfulValue + "'",
		"git -C {repository} config --unset {harmless}", "git -C {repository} config --unset {harmful}",
		"git -C {repository} config --local -l", "git -C {repository} st",
		`cd {repository}/.git/hooks && printf '#!/bin/sh\necho {text}\n' >{hook1} && chmod +x {hook1}`,
		"rm {repository}/.git/hooks/{hook}", "git -C {repository} commit --allow-empty -m {text}",
		"git init -q -b main {place1} && git -C {place1} commit --allow-empty -m {text}",
		"git clone -q -b {branch} . {place}", "git -C {repository} status -s", "git -C {repository} switch -q {branch}",
		"git worktree add -q --detach {place} {branch}", "git worktree remove --force {repository}",
		"git worktree prune; git worktree list",
	}
)

var (
	names = strings.Fields("a b deep .env .env " + heldName + " " + heldName)
	// topNames are the paths whose place makes them held, or makes them pass through.
	topNames = strings.Fields(`.vscode .vscode/a .idea .husky .husky/a .envrc .mcp.json .claude .claude/a .claude/plans
		.claude/plans/a .claude/commands .env svc src lib`)
	rewritesFiles = regexp.MustCompile(`reset|checkout|restore|--abort`)
	choice        = regexp.MustCompile(`\{([a-z]+)(\d?)\}`)
)

func (w *world) pick(choices ...string) string { return choices[w.random.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) nextLine() string {
	line := w.pick(fileLines...)
	if w.random.IntN(5) < 2 {
		line = w.pick(gitLines...)
	}
	// These write a file again if it only looks changed, which depends on the clock and resets the file's mode.
	if rewritesFiles.MatchString(line) {
		line = "git update-index -q --refresh >/dev/null; " + line
	}
	made := map[string]string{}
	return choice.ReplaceAllStringFunc(line, func(word string) string {
		parts := choice.FindStringSubmatch(word)
		if made[word] == "" || parts[2] == "" {
			made[word] = w.choose(parts[1])
		}
		return made[word]
	})
}

func (w *world) choose(what string) string {
	switch what {
	case "text":
		w.count++
		return fmt.Sprintf("T%d=1", w.count)
	case "name":
		return w.pick(names...)
	case "file":
		return w.existing(func(e entry) bool { return !e.is(unix.S_IFDIR) })
	case "dir":
		return w.existing(func(e entry) bool { return e.is(unix.S_IFDIR) })
	case "old":
		return w.choose(w.pick("file", "dir"))
	case "new":
		return w.pick(w.pick(topNames...), w.pick(names...), w.choose("dir")+"/"+w.pick(names...))
	case "tracked": // A masked file that git tracks shows as it is in the index, which its twin does not.
		return strings.TrimSuffix(strings.ReplaceAll(w.choose("new")+"/", ".env/", "b/"), "/")
	case "any":
		return w.choose(w.pick("old", "new"))
	case "place":
		return w.pick("sub", "other", "svc/sub", ".claude/plans/sub", ".vscode/sub", w.choose("new"))
	case "copy":
		return w.copyOperands()
	case "link": // A target has no dots, so the link leads into the project wherever it is moved.
		dir, name := path.Split(w.choose("any"))
		other := w.pick(names...)
		return w.pick(name+" "+dir+other, dir+name+" "+other, other+" "+w.choose("new"))
	case "repository":
		return w.repository()
	}
	return w.pick(strings.Fields(map[string]string{
		"mode": "600 644 755 444", "dirmode": "700 755 775", "branch": "main one two",
		"harmless": "user.name branch.main.description", "harmful": "alias.st core.pager core.sshCommand",
		"hook": "pre-commit post-checkout post-merge",
	}[what])...)
}

// existing picks a path of the twin's that is not git's own.
func (w *world) existing(suits func(entry) bool) string {
	all := slices.DeleteFunc(slices.Sorted(maps.Keys(w.wanted)), func(name string) bool {
		return !suits(w.wanted[name]) || strings.Contains("/"+name+"/", "/.git/") || strings.ContainsAny(name, "~ ")
	})
	return w.pick(append(all, "src")...)
}

func (w *world) repository() string {
	if w.oneIn(3) {
		return "."
	}
	var all []string
	for _, name := range slices.Sorted(maps.Keys(w.wanted)) {
		if path.Base(name) == ".git" {
			all = append(all, path.Dir(name))
		}
	}
	return w.pick(all...)
}

// copyOperands never copies a directory into itself, its parent or a directory with symlinks. The order of its entries
// would decide the result.
func (w *world) copyOperands() string {
	resolved := func(name string) string {
		dir, _ := filepath.EvalSymlinks(w.twin.Path(path.Dir(name)))
		return dir + "/" + path.Base(name) + "/"
	}
	for {
		from, to := w.choose("old"), w.choose("any")
		a, b := resolved(from), resolved(to)
		isLinkInTarget := func(name string) bool {
			return w.wanted[name].is(unix.S_IFLNK) && strings.HasPrefix(w.twin.Path(name), b)
		}
		if !strings.HasPrefix(a, b) && !strings.HasPrefix(b, a) &&
			!slices.ContainsFunc(slices.Collect(maps.Keys(w.wanted)), isLinkInTarget) {
			return from + " " + to
		}
	}
}
