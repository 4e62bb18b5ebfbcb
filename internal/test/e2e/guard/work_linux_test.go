package guard

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// twins are two copies of a repository. The first is worked on under -P, and the second with no sandbox.
type twins struct {
	*Fixture
	control *Fixture
}

func newTwins(t *testing.T, setUp string) twins {
	t.Helper()
	p := twins{NewRepository(t), NewSerialFixture(t)}
	p.Outside().Sh(gitSetUp + "git branch -M main\n" + setUp).Succeeds()
	p.Outside().Sh(`cp -a .. "$1"/..`, p.control.Project).Succeeds()
	return p
}

// alike runs a script in both copies, and checks that it succeeds with the same output and nothing blocked.
func (p twins) alike(script string, flags ...string) Result {
	p.T.Helper()
	want := p.control.Outside().Sh(gitSetUp + script).Succeeds().Stdout
	assert.NotEmpty(p.T, want)
	r := p.AsProject(flags...).Sh(gitSetUp + script).Succeeds().Prints(want)
	assert.NotContains(p.T, r.Stderr, "blocked")
	assertNoLockFiles(p.Fixture)
	return r
}

const withEditorSettings = `mkdir .vscode; echo 4 >.vscode/settings.json; git add -A; git commit -qm settings; `

func TestToolsGitSwitchAndCommitRevertNoHeldSetting(t *testing.T) {
	p := newTwins(t, withEditorSettings+`git switch -qc feature; echo 2 >.vscode/settings.json
		echo new >.vscode/tasks.json; git add -A; git commit -qm two; git switch -q main`)
	defer p.ExpectUnchanged(".vscode")()
	r := p.alike(`git switch -q feature; git status -s; cat .vscode/*`)
	assert.Contains(t, r.Stderr, "until contain accept, git outside sees .vscode/settings.json, .vscode/tasks.json as "+
		"modified, and git commit -a there would revert the change")
	p.alike(`echo three >top; git commit -qam three; git show --name-only --format=; cat .vscode/*`)
	p.Outside().Sh(`git show HEAD:.vscode/settings.json`).Prints("2\n")
	assert.NotContains(t, p.alike(`git switch -q main; git status -s; ls .vscode; cat .vscode/*`).Stderr, "held:")
}

func TestToolsMergeThatGitRefusesLosesNoWork(t *testing.T) {
	t.Parallel()
	const setUp = withEditorSettings + `git switch -qc other; echo theirs >top; git commit -qam other
		git switch -q main; echo m >m; git add m; git commit -qm m
		echo local >.vscode/settings.json; echo precious | tee top >sub/file`
	for name, script := range map[string]string{
		"merge":            `git merge other || echo refused`,
		"pull":             `git pull -q --no-rebase . other || echo refused`,
		"rebase autostash": `git checkout -q top; git rebase -q --autostash other >/dev/null`,
		"merge autostash":  `git checkout -q top; git merge -q --autostash -m x other >/dev/null`,
		"stash":            `git stash -q; cat .vscode/settings.json; git stash pop -q`,
	} {
		t.Run(name, func(t *testing.T) {
			p := newTwins(t, setUp)
			const look = `git status -s; git stash list; cat top sub/file .vscode/settings.json`
			assert.NotContains(t, p.alike(script+"\n"+look).Stderr, "held:")
			p.Outside().Sh(look).Prints(p.control.Outside().Sh(look).Stdout)
			assert.Equal(t, "precious\n", p.Read("sub/file"))
		})
	}
}

// withHookManager stands in for husky, whose prepare script writes the same hooks at each install.
const withHookManager = `echo '{"name":"app","version":"1.0.0","scripts":{"prepare":"node hooks.js"}}' >package.json
cat >hooks.js <<'END'
const fs = require("fs")
require("child_process").execFileSync("git", ["config", "core.hooksPath", ".husky/_"])
fs.mkdirSync(".husky/_", {recursive: true})
fs.rmSync(".husky/_/husky.sh", {force: true}); fs.writeFileSync(".husky/_/husky.sh", "")
fs.writeFileSync(".husky/_/.gitignore", "*")
fs.writeFileSync(".husky/_/pre-commit", "#!/bin/sh\necho hooked\n", {mode: 0o755})
END
`

const (
	npmInstall   = "npm install --offline --no-audit --no-update-notifier >/dev/null; "
	commitsAloud = "git commit -q --allow-empty -m next 2>&1"
)

func TestToolsHookManagerThatIsSetUpHoldsNothing(t *testing.T) {
	p := newTwins(t, withHookManager+"node hooks.js")
	p.NeedTools("npm")
	defer p.ExpectUnchanged(".husky")()
	assert.NotContains(t, p.alike(npmInstall+commitsAloud).Stderr, "held:")
	p.Outside().Sh(gitSetUp + commitsAloud).Prints("hooked\n")
}

func TestToolsHookManagerInAFreshCloneWorksOnlyInside(t *testing.T) {
	p := newTwins(t, withHookManager)
	p.NeedTools("npm")
	assert.Contains(t, p.alike(npmInstall+commitsAloud).Stderr, "held: .git/config, .husky;")
	p.alike(commitsAloud).Prints("hooked\n")
	p.Outside().Sh(gitSetUp + commitsAloud).Succeeds().Prints("")
	p.Outside().Sh("git config core.hooksPath").Exits(1)
	assert.NoDirExists(t, p.Path(".husky"))
}

func TestToolsRemovedDirectoryTakesItsCloneWithIt(t *testing.T) {
	p := newTwins(t, `git clone -q . build/dep; cp /bin/true build/dep/.git/hooks/pre-commit`)
	assert.NotContains(t, p.alike(`git clone -q . build/own; rm -rf build; ls -A`).Stderr, "held:")
	assert.NoDirExists(t, p.Path("build"))
	p.alike(`git clone -q . build/dep; git -C build/dep log --format=%s; ls build/dep/.git/hooks`)
	p.Outside().Sh(`git -C build/dep log --format=%s`).Prints("first\n")
}

func TestToolsGitRemovesASubmodule(t *testing.T) {
	p := newTwins(t, `git clone -q . ../lib; git submodule add -q ../lib lib; git commit -qm lib`)
	const look = `git status -s; ls -A; cat .gitmodules`
	p.alike(`git rm -q lib; git commit -qm removed; ` + look)
	p.Outside().Sh(look).Prints(p.control.Outside().Sh(look).Stdout)
	p.alike(`git reset -q --hard HEAD~; git submodule -q update --init; ls -A lib; `+look, RO(p.Path("../lib")))
	p.Outside().Sh(`git -C lib log --format=%s; git status -s`).Prints("first\n")
}

func TestToolsGitClonesIntoTheProject(t *testing.T) {
	p := newTwins(t, withEditorSettings+`git clone -q --bare . ../origin.git; find . -mindepth 1 -delete`)
	const look = `git status -s; git log --format=%s; git rev-parse --abbrev-ref @{u}; ls -A . .vscode`
	r := p.alike(`git clone -q --no-hardlinks ../origin.git .; `+look, RO(p.Path("../origin.git")), "--hardlinks=read")
	assert.Contains(t, r.Stderr, "held: .vscode;")
	p.alike(look)
	p.Outside().Sh(`git status -s; git rev-parse --abbrev-ref @{u}`).Prints(" D .vscode/settings.json\norigin/main\n")
}

func TestToolsFormatterAndScaffoldChangeAnEditorsSettingsOnlyInside(t *testing.T) {
	p := newTwins(t, withEditorSettings)
	defer p.ExpectUnchanged(".vscode")()
	const look = `git status -s; grep -r '' .vscode top | sort`
	r := p.alike(`find . -name .git -prune -o -type f -exec sed -i 's/^/ /' {} +
		mkdir -p "$TMPDIR/template/.vscode"; echo vue >"$TMPDIR/template/.vscode/extensions.json"
		cp -r "$TMPDIR/template/." .; ` + look)
	assert.Contains(t, r.Stderr, "held: .vscode/extensions.json, .vscode/settings.json;")
	p.alike(look)
	assert.Equal(t, " "+SecretText, p.Read("top"))
}

// withService has a directory with a tracked file and an ignored .env.
const withService = `mkdir svc; echo 'usage()' >svc/a.js; echo .env >.gitignore; git add -A; git commit -qm svc
	printf '` + dotenv + `' >svc/.env
`

func TestToolsWalkATreeThatHasADotenvFile(t *testing.T) {
	t.Parallel()
	for tool, script := range map[string]string{
		"tar":   `tar cf "$TMPDIR/a.tar" svc; mkdir out; tar xf "$TMPDIR/a.tar" -C out --strip-components 1`,
		"cp":    `cp -r svc out`,
		"rsync": `rsync -a svc/ out/`,
		"grep":  `mkdir out; grep -rh '' svc | sort >out/all`,
		"node": `echo 'require("node:test")("a", () => {})' >svc/a.test.js; (cd svc; node --test) | grep -c ' pass 1'
			node -e 'fs.cpSync("svc", "out", {recursive: true})'`,
		"/usr/bin/python3": `/usr/bin/python3 -c 'import shutil; shutil.copytree("svc", "out")'`,
	} {
		t.Run(strings.TrimPrefix(tool, "/usr/bin/"), func(t *testing.T) {
			p := newTwins(t, withService)
			p.NeedTools(tool)
			defer p.ExpectUnchanged("svc/.env")()
			p.alike(script + "\nls -A out; grep -rh PORT out; cat $(find out -type f) | wc -c")
			search := "grep -r " + SecretText + " out"
			p.AsProject().Sh(search).Exits(1)
			p.Outside().Sh(search).Exits(1)
			p.control.Outside().Sh(search).Succeeds()
		})
	}
}

func TestToolsSuiteThatWritesADotenvFileRunsTwice(t *testing.T) {
	p := newTwins(t, "")
	for _, value := range []string{"first-decoy-value", "second-decoy-value"} {
		p.alike(`mkdir -p tmp; echo KEY=` + value + ` >tmp/.env; . tmp/.env; echo "$KEY"`).Prints(value + "\n")
	}
	assert.NoFileExists(t, p.Path("tmp/.env"))
	assert.NotContains(t, p.alike(`rm -r tmp; ls`).Stderr, "held:")
	assert.NoDirExists(t, p.Path("tmp"))
}

func TestToolsPublicValuesOfADotenvFilePass(t *testing.T) {
	p := newTwins(t, `printf 'VITE_API=https://x.test\nDEBUG=true\n`+dotenv+`' >.env`)
	p.alike(`. ./.env; echo "$VITE_API $DEBUG $PORT ${#KEY}"`).Prints("https://x.test true 8080 14\n")
	assert.Len(t, p.AsProject().Masked(".env"), 1)
}

func TestToolsGitWorksOnTheIndexsVersionOfAnEditedDotenvFile(t *testing.T) {
	const committed = "KEY=\n"
	p := newTwins(t, `printf '`+committed+`' >.env.test; git add -A; git commit -qm env`)
	p.Write(".env.test", dotenv)
	defer p.ExpectUnchanged(".env.test")()
	p.alike(`echo two >top; git diff; git commit -qam two; git show --name-only --format=
		echo three >top; git stash -q; git stash show --name-only; git stash pop -q; git status -s; cat .env.test`)
	p.Outside().Sh(`git show HEAD:.env.test; git status -s`).Prints(committed + " M .env.test\n M top\n")

	p.alike(`echo MODE=test >>.env.test; git commit -qam mode; git status -s; cat .env.test`)
	p.Outside().Sh(`git show HEAD:.env.test`).Prints(committed + "MODE=test\n")
}

func TestToolsTokensAreMaskedInEachKindOfFile(t *testing.T) {
	f := NewRepository(t)
	const url = "https://me:" + SecretText + "@forge.test/app.git"
	f.Outside().Run("git", "remote", "add", "origin", url).Succeeds()
	for name, c := range map[string]struct{ text, kept string }{
		".npmrc":   {"registry=https://a.test/\n//a.test/:_authToken=" + SecretText + "\n", "registry=https://a.test/"},
		".envrc":   {"use flake\nexport API_TOKEN=" + SecretText + "\n", "use flake"},
		"prod.env": {dotenv, "PORT=8080"},
		".env~":    {dotenv, "PORT=8080"},
		"infra/terraform.tfstate": {
			`{"version": 4, "outputs": {"password": {"value": "` + SecretText + `"}}}`, `{"version": 4, "outputs"`,
		},
		"tls.pem":     {DecoyKey, ""},
		".git/config": {f.Read(".git/config"), "@forge.test/app.git"},
	} {
		f.Write(name, c.text)
		assert.Len(t, f.AsProject().Masked(name), 1, name)
		assert.Contains(t, f.AsProject().Run("cat", name).Stdout, c.kept)
		assert.Empty(t, f.Contain().Masked(name))
	}

	// A setting that is published leaves the real login in place.
	r := f.AsProject().Sh("git config user.name someone && git remote -v").Succeeds()
	assert.NotContains(t, r.Stdout+r.Stderr, SecretText)
	f.Outside().Sh("git config user.name; git remote get-url origin").Prints("someone\n" + url + "\n")
}

func TestToolsCleaningAndCopyingLoseNoKey(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"git clean":           `git clean -qfdx`,
		"git clean, its dir":  `git rm -qr --cached svc; git clean -qfdx`,
		"git stash --all":     `git stash -q --all; git stash pop -q`,
		"copied and removed":  `cp -a svc new && rm -rf svc`,
		"renamed alone":       `mv svc/.env svc/saved`,
		"replaced":            `echo KEY= >example; mv example svc/.env`,
		"replaced by its dir": `cp -a svc new; rm -rf svc; mv new svc`,
	} {
		t.Run(name, func(t *testing.T) {
			p := newTwins(t, withService)
			const look = `git status -s --ignored; find . -name .git -prune -o -print | sort`
			p.alike(script + "; " + look)
			p.alike(look)
			assert.Equal(t, dotenv, p.Read("svc/.env"))
			p.AsProject().Sh(`grep -r --exclude-dir .git KEY=` + SecretText).Exits(1)
		})
	}
}

func TestToolsScriptThatAHookOrAServerStartsIsHeld(t *testing.T) {
	f := NewRepository(t)
	started := []string{"scripts/server.js", "scripts/stop.sh", "scripts/lint"}
	for _, name := range append(started, "scripts/other.js") {
		f.WriteProgram(name, "old")
	}
	f.Write(".mcp.json", `{"mcpServers": {"a": {"command": "node", "args": ["scripts/server.js"]}}}`)
	f.Write(".claude/settings.json",
		`{"hooks": {"Stop": [{"hooks": [{"command": "\"$CLAUDE_PROJECT_DIR\"/scripts/stop.sh"}]}]}}`)
	f.WriteProgram(".git/hooks/pre-commit", "#!/bin/sh\nexec ./scripts/lint\n")
	f.AsProject().Sh(`for name in scripts/*; do printf new >"$name"; done`).Succeeds()
	f.AsProject().Sh(`cat scripts/*`).Prints("newnewnewnew")
	for _, name := range started {
		assert.Equal(t, "old", f.Read(name), name)
	}
	assert.Equal(t, "new", f.Read("scripts/other.js"))
}

func TestToolsGitSettingsMergeWithAChangeOutside(t *testing.T) {
	f := NewRepository(t)
	const look = `git config core.pager; git config core.editor; git config user.name; git config user.email`
	f.AsProject().Sh(`git config core.pager held && git config core.editor held`).Succeeds()
	f.Outside().Sh(`git config core.editor users && git config user.name users`).Succeeds()
	f.AsProject().Sh(look).Prints("held\nusers\nusers\n")
	f.AsProject().Sh(`git config user.email published; ` + look).Prints("held\nusers\nusers\npublished\n")
	f.AsProject().Sh(look).Prints("held\nusers\nusers\npublished\n")
	f.Outside().Sh(look).Prints("users\nusers\npublished\n")

	// Git's lock is a real file, so it excludes a git on the other side.
	lock := f.Write(".git/config.lock", "")
	assert.NotZero(t, f.AsProject().Sh(`git config user.name locked`).Status)
	f.AsProject().Run("rm", lock).Succeeds()
	f.AsProject().Run("touch", lock).Succeeds()
	assert.NotZero(t, f.Outside().Sh(`git config user.name locked`).Status)
}

func TestToolsVimSavesAHeldFileInPlace(t *testing.T) {
	p := newTwins(t, withEditorSettings+`echo API_KEY=Zq8x7Lw0Vn3Rt5Yb9Kc2 >.env`)
	defer p.ExpectUnchanged(".vscode")()
	defer p.ExpectUnchanged(".env")()
	r := p.alike(`test -w .vscode/settings.json -a -w .env -a -w .git/config && echo writable`)
	assert.NotContains(t, r.Stderr, "held:")
	r = p.alike(`for file in .vscode/settings.json .env; do
		vim -u NONE -i NONE -N -n -es -c 'set backupcopy=yes' -c 'normal oA=1' -c wq $file; tail -n 1 $file; done`)
	assert.Contains(t, r.Stderr, "held: .env, .vscode/settings.json;")
}

func TestToolsReportNamesHeldPathsOnlyInTheSessionsOwnCommits(t *testing.T) {
	const note = "the session's commits change .vscode/settings.json"
	p := newTwins(t, withEditorSettings)
	assert.NotContains(t, p.alike(`git branch x; git gc -q; echo done`).Stderr, note)
	assert.Contains(t, p.alike(`echo 2 | tee .vscode/settings.json; git commit -qam two; git gc -q`).Stderr, note)
}
