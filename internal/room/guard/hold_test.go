package guard

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/lib/pattern"
)

const oldConfig = "[remote \"origin\"]\nurl = https://users.test/a\n"

var (
	gitRule    = pattern.Rule{Kind: pattern.ProtectGit}
	dotenvRule = pattern.Rule{Kind: pattern.HideDotenv}
)

// repository returns the files of a repository that has stored one blob.
func repository(t *testing.T, blob, others string) map[string]string {
	files := empty(".git/HEAD .git/refs/ .git/index .git/hooks/pre-commit " + others)
	object := fmt.Appendf(nil, "blob %d\x00%s", len(blob), blob)
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, err := w.Write(object)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	id := sha1.Sum(object)
	files[fmt.Sprintf(".git/objects/%x/%x", id[:1], id[1:])], files[".git/config"] = packed.String(), oldConfig
	return files
}

// expectHolding checks where some changes go. Each is a verb and a path, and commas separate them.
func (p project) expectHolding(table map[policy.Holding]string) {
	p.t.Helper()
	verbs := map[string]struct {
		act  policy.Act
		kind uint32
	}{
		"create": {policy.Arrive, unix.S_IFREG}, "mkdir": {policy.Arrive, unix.S_IFDIR},
		"symlink": {policy.Arrive, unix.S_IFLNK}, "write": {policy.Rewrite, unix.S_IFREG},
		"chmod": {policy.Alter, unix.S_IFREG}, "remove": {policy.Remove, unix.S_IFREG},
		"rmdir": {policy.Remove, unix.S_IFDIR}, "replace": {policy.Replace, unix.S_IFREG},
	}
	for want, changes := range table {
		for change := range strings.SplitSeq(changes, ",") {
			words := strings.Fields(change)
			require.Contains(p.t, verbs, words[0])
			verb := verbs[words[0]]
			assert.Equal(p.t, want, p.Holds(verb.act, p.top+"/"+words[1], verb.kind), "%s", words)
		}
	}
}

func TestPatternsSayWhatIsHeld(t *testing.T) {
	files := empty("Makefile plain target ci/jobs/run tool/settings tool/a.log tool/data/a")
	files["ci/jobs/linked"] = "-> ../../target"
	rules := slices.Concat(
		patterns(pattern.Hold, "Makefile ci/jobs absent/jobs tool/* !tool/data/ !tool/*.log"),
		patterns(pattern.Mask, "*.vault !public.vault"), patterns(pattern.Unguard, "ci/jobs/open"),
	)
	p := newProject(t, files, rules...)
	p.expectHolding(map[policy.Holding]string{
		policy.Held: `write Makefile, chmod Makefile, remove Makefile, replace Makefile, create ci/Makefile,
			create ci/jobs/new, rmdir ci/jobs, write target, symlink absent, write tool/settings, mkdir tool/new,
			symlink tool/data, create a.vault, remove deep/a.vault`,
		policy.Container: "mkdir tool, rmdir tool",
		policy.Plain: `write plain, create ci/new, mkdir absent, rmdir ci, write tool/a.log, remove tool/data/a,
			create public.vault, mkdir dir.vault, create ci/jobs/open, create tmp/Makefile`,
	})
	p.allows("write Makefile", "remove Makefile", "read a.vault")
	assert.True(t, p.Lifts(p.top+"/ci/jobs/open"))
	assert.False(t, p.Lifts(p.top+"/ci/jobs/run"))
}

func TestGitsDataPassesAndWhatGitRunsIsHeld(t *testing.T) {
	files := repository(t, "", `plain scripts/pre-push bare/objects/ bare/refs/ armed/objects/ armed/refs/
		armed/hooks/update .git/modules/a/HEAD`)
	files[".git/config"] += "[core]\nhooksPath = scripts\n"
	newProject(t, files, gitRule).expectHolding(map[policy.Holding]string{
		policy.Held: `create .git/hooks/pre-push, write .git/hooks/pre-commit, chmod .git/hooks/pre-commit,
			remove .git/hooks/pre-commit, create .git/hooks/a.sample, write .git/config, replace .git/config,
			remove .git/config, create .git/unheard-of, create .git/objects/info/alternates, symlink .git/refs/new,
			create .git/commondir, create sub/.git, create armed/HEAD, write scripts/pre-push`,
		policy.Container: "rmdir .git, rmdir .git/hooks, rmdir .git/modules/a",
		policy.Plain: `write .git/index, create .git/index.lock, create .git/config.lock, create .git/refs/new,
			replace .git/HEAD, chmod .git/config, remove .git/unheard-of, create bare/HEAD, mkdir sub/.git,
			write plain, create tmp/.git/hooks/pre-commit`,
	})
}

func TestScriptsThatHooksAndAgentsStartAreHeld(t *testing.T) {
	files := repository(t, "", "lint.sh tools/server.js tools/other.js data/input node_modules/a/cli.js noted.sh")
	files[".git/hooks/pre-commit"] = "#!/bin/sh\n# noted.sh\nsh \"$ROOT/lint.sh\" data/input\n"
	files[".mcp.json"] = `{"a": {"command": "node", "args": ["tools/server.js", "node_modules/a/cli.js"]},
		"description": "tools/other.js"}`
	newProject(t, files, append(patterns(pattern.Hold, "./.mcp.json"), gitRule)...).
		expectHolding(map[policy.Holding]string{
			policy.Held:  "write lint.sh, remove tools/server.js",
			policy.Plain: "write tools/other.js, write data/input, write node_modules/a/cli.js, write noted.sh",
		})
}

func TestNamesSayWhatIsMaskedAndHow(t *testing.T) {
	files := repository(t, "", "shared/vars other/vars other/vars.example")
	files[".env.linked"] = "-> shared/vars"
	rules := slices.Concat(patterns(pattern.Mask, "*.pem !ca.pem .npmrc"), patterns(pattern.Unguard, ".env.open"))
	p := newProject(t, files, append(rules, dotenvRule, gitRule)...)
	for want, names := range map[mask.Format]string{
		mask.FormatOf(".env"):   ".env sub/.env.local .env~ prod.env shared/vars",
		mask.FormatOf("a.pem"):  "tls.pem deep/tls.pem",
		mask.FormatOf(".npmrc"): ".npmrc",
		mask.GitConfig:          ".git/config .git/config.worktree",
		"": `.env.example .environment venv/.env/a node_modules/a/.env tmp/.env .env.open ca.pem config other/vars
			.git/index`,
	} {
		for name := range strings.FieldsSeq(names) {
			assert.Equal(t, string(want), p.Masks(p.top+"/"+name), name)
		}
	}
	assert.NotEmpty(t, p.Masks(p.top+"/other/vars", p.top+"/sub/.env"), "a masked symlink led there")
	assert.Empty(t, p.Masks(p.top+"/other/vars.example", p.top+"/sub/.env"))
	assert.Equal(t, []string{"/.env.open"}, p.Unmasked())
}

func TestMaskedFileIsCoveredOnlyWhileItHasASecret(t *testing.T) {
	const committed = "KEY=committed-decoy\n"
	files := repository(t, committed, "")
	files[".env"], files[".env.test"], files[".env.local"] = "KEY=decoy-value\n", committed, "PORT=80\n"
	p := newProject(t, files, dotenvRule)
	for name, hasSecret := range map[string]bool{".env": true, ".env.test": false, ".env.local": false} {
		assert.Equal(t, hasSecret, p.Covers(p.top+"/"+name, false), name)
		assert.True(t, p.Covers(p.top+"/"+name, true), name)
	}
	require.NoError(t, os.WriteFile(p.top+"/.env.test", []byte(committed+"TOKEN=decoy-value"), 0o644))
	assert.True(t, p.Covers(p.top+"/.env.test", false))
}

func TestDirectoryMovesWholeOnlyIfItsFilesStayHeldAlike(t *testing.T) {
	files := empty(`plain/a svc/.env ci/jobs/run draft/jobs/new named/Makefile tmp/a/.env clone/.git/HEAD
		clone/.git/hooks/pre-commit hooked/.git/HEAD tree/a inner/a`)
	files["clone/.git/config"] = oldConfig
	files["hooked/.git/config"] = "[core]\nhooksPath = scripts\n"
	files["tree/.git"] = "gitdir: ../clone/.git/worktrees/tree\n"
	files["inner/sub/.git"] = "gitdir: ../.git/modules/sub\n"
	files["linked/jobs"] = "-> ../draft/jobs"
	rules := append(patterns(pattern.Hold, "ci/jobs absent/jobs Makefile"), dotenvRule, gitRule)
	p := newProject(t, files, rules...)
	for move, isWhole := range map[string]bool{
		"plain new": true, "plain tmp/new": true, "svc deep/new": true, "named new": true, "draft new": true,
		"tmp/a tmp/b": true, "clone new": true, "inner new": true,

		"svc tmp/new": false, "svc node_modules/new": false, "tmp/a new": false, "ci new": false,
		"draft absent": false, "linked absent": false, "plain ci/jobs/new": false, "clone tmp/new": false,
		"clone/.git clone/old": false, "clone/.git/hooks new": false, "hooked new": false, "tree new": false,
	} {
		from, to, _ := strings.Cut(move, " ")
		assert.Equal(t, isWhole, p.MovesWhole(p.top+"/"+from, p.top+"/"+to), move)
	}
}

func TestGitsSettingsArePublishedKeyByKey(t *testing.T) {
	p := newProject(t, repository(t, "", ""), gitRule)
	const name, pager = "[user]\nname = a\n", "[core]\npager = a\n"
	const upstream, remote = "[branch \"a\"]\nremote = new\n", "[remote \"new\"]\nurl = https://"
	for label, c := range map[string]struct {
		real, held, added string
		isPublished       bool
	}{
		"harmless key":       {oldConfig, "", name, true},
		"beside a held key":  {oldConfig, pager, name, true},
		"program":            {oldConfig, "", pager, false},
		"unreadable":         {oldConfig, "", "[core", false},
		"first remote":       {"", "", remote + "other.test/a\n" + upstream, true},
		"first with a login": {"", "", remote + "me:decoy-password@other.test/a\n", false},
		"first with helper":  {"", "", "[remote \"new\"]\nurl = decoy://x\n", false},
		"granted host":       {oldConfig, "", remote + "granted.test/a\n" + upstream, true},
		"other host":         {oldConfig, "", remote + "other.test/a\n" + upstream, false},
		"remote held before": {oldConfig, remote + "granted.test/a\n", upstream, false},
		"user's upstream":    {oldConfig, "", "[branch \"a\"]\nremote = origin\n", true},
		"second url":         {oldConfig, "", "url = https://granted.test/a\n", false},
		"push url":           {oldConfig, "", "pushurl = https://granted.test/a\n", false},
		"mirror":             {oldConfig, "", "mirror = true\n", false},
		"promisor":           {oldConfig, "", "promisor = true\n", false},
		"format of refs":     {oldConfig, "", "[extensions]\nrefStorage = reftable\n", true},
		"place of refs":      {oldConfig, "", "[extensions]\nrefStorage = files:///elsewhere\n", false},
	} {
		edit := policy.Edit{Real: c.real, Prior: c.real + c.held, New: c.real + c.held + c.added}
		want := c.real
		if c.isPublished {
			want += c.added
		}
		text, isAny := p.Harmless(p.top+"/.git/config", edit)
		assert.Equal(t, strings.Fields(want), strings.Fields(text), label)
		assert.Equal(t, c.isPublished, isAny, label)
	}
	for _, changed := range []string{"", "[remote \"origin\"]\nurl = https://granted.test/a\n"} {
		edit := policy.Edit{Real: oldConfig, Prior: oldConfig, New: changed + name + pager}
		text, _ := p.Harmless(p.top+"/.git/config", edit)
		assert.Equal(t, strings.Fields(oldConfig+name), strings.Fields(text), changed)
	}
}

func TestGitsOtherFilesAreHarmlessWholeOrNotAtAll(t *testing.T) {
	files := repository(t, "", "tree/ store/HEAD .git/worktrees/a/HEAD")
	p := newProject(t, files, append(patterns(pattern.Hold, "./.git/worktrees/kept"), gitRule)...)
	const list = ".git/rebase-merge/git-rebase-todo"
	for _, c := range []struct {
		name, real, text string
		isHarmless       bool
	}{
		{list, "", "pick 1234567 a\nbreak\n", true},
		{list, "", "pick 1234567 a\nexec make\n", false},
		{list, "exec make\nbreak\n", "exec make\n", true},
		{list, "exec make\n", "x make all\n", false},
		{".git/rebase-merge/strategy", "", "ort\n", true},
		{".git/rebase-merge/strategy", "", "decoy\n", false},
		{".git/rebase-apply/apply-opt", "", " '--whitespace=fix'\n", true},
		{".git/rebase-apply/apply-opt", "", " '--build-fake-ancestor=../victim'\n", false},
		{".git/worktrees/a/commondir", "", "../..\n", true},
		{".git/worktrees/a/commondir", "", "../../../store\n", false},
		{".git/worktrees/kept/commondir", "", "../..\n", false},
		{".git/commondir", "", "../..\n", false},
		{"tree/.git", "", "gitdir: ../.git/worktrees/a\n", true},
		{"tree/.git", "", "gitdir: ../store\n", false},
		{".git/hooks/pre-commit", "", "", false},
	} {
		text, isAny := p.Harmless(p.top+"/"+c.name, policy.Edit{Real: c.real, Prior: c.real, New: c.text})
		assert.Equal(t, c.isHarmless, isAny, "%+v", c)
		assert.Equal(t, map[bool]string{true: c.text, false: c.real}[c.isHarmless], text, "%+v", c)
	}
}
