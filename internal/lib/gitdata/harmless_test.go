package gitdata

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyKnownSettingsAreHarmless(t *testing.T) {
	for want, texts := range map[bool][]string{
		true: {
			"[user]name=a", `[branch "a"]merge=refs/heads/a`,
			`[remote "o"]url=git@example.test:a/b`, `[remote "o"]url=https://[::1]/a`,
			"[core]fsmonitor=true", "[alias]st=status -s", `[submodule "a"]update=rebase`,
			"[extensions]refStorage=reftable", "[push]default=current",
		},
		false: {
			// These run a program.
			"[core]fsmonitor=./a", "[CORE]HooksPath=a", "[core]sshCommand=a",
			"[core]pager=a", "[core]editor=a", "[include]path=a",
			`[includeIf "gitdir:/"]path=a`, "[credential]helper=a", `[filter "a"]clean=a`,
			`[diff "a"]textconv=a`, `[merge "a"]driver=a`,
			"[gpg]program=a", "[init]templateDir=a", "[unheard]of=a",
			"[push]unheardOf=a", `[remote "o"]url=ext::a`, `[remote "o"]url=decoy://a`,
			`[remote "o"]url=-oProxyCommand=a`, `[remote "o"]uploadpack=a`,
			`[submodule "a"]update=!a`, `[submodule "a"]url=decoy://a`,
			"[options]strategy=index", "[alias]a=!a", "[alias]a=-c core.pager=a log", "[alias]a=rebase -x a",
			// These send something, or send it elsewhere.
			`[remote "o"]pushurl=https://a.test`, `[remote "o"]mirror`, `[remote "o"]push=:main`,
			`[remote "o"]promisor`, `[remote "o"]partialCloneFilter=a`,
			"[extensions]partialClone=o", "[remote]pushDefault=o",
			`[remote "https://a.test"]url=https://b.test`, "[push]default=matching",
			"[push]followTags", "[push]pushOption=a", "[push]recurseSubmodules=on-demand",
			"[submodule]recurse", "[fetch]all", `[remote "o"]gh-resolved=a/b`,
			// These write or discard something.
			"[extensions]refStorage=files:///a", "[receive]denyCurrentBranch=updateInstead",
			"[core]sharedRepository=0777", "[gc]reflogExpire=now",
			"[fetch]pruneTags", "[clean]requireForce=false", "[alias]a=diff --output=a",
			"[alias]a=diff --output a", "[alias]st=reset --hard",
		},
	} {
		for _, text := range texts {
			settings, err := ParseConfig(text)
			require.NoError(t, err)
			require.Len(t, settings, 1)
			assert.Equal(t, want, settings[0].IsHarmless(), text)
		}
	}
}

func TestAddressLeadsWhereGitWouldGo(t *testing.T) {
	for text, want := range map[string]Address{
		"git@a.test:b/c": {Host: "a.test"}, "ssh://u@a.test:2222/b": {Host: "a.test", Port: 2222},
		"https://u:p@a.test/b%20c": {Host: "a.test"},
		"git@[::1]:b":              {Host: "::1"}, "../a:b": {Path: "../a:b"},
		"file:///a%20b": {Path: "/a b"}, "origin": {Path: "origin"},
	} {
		got, isPlain := ParseAddress(text)
		assert.True(t, isPlain, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{
		"", "a::b", "a://b", "HTTPS://a.test", "ssh://-oA/b",
		"a.test:b@[b.test]:c", "ssh://a.test/b@[b.test]/c", "ssh://b.test%2f@a.test/c", "ssh://a.test#@b.test/c",
	} {
		_, isPlain := ParseAddress(text)
		assert.False(t, isPlain, text)
	}
}

func TestRefspecMayFillOnlyItsOwnRemotesRefs(t *testing.T) {
	remotes := Remotes{URLs: map[string][]string{"origin": {"a"}, "z": {"b"}}}
	for refspec, want := range map[string]bool{
		"+refs/heads/*:refs/remotes/z/*": true, "+refs/pull/*/head:refs/remotes/z/pr/*": true,
		"+refs/tags/v1:refs/tags/v1": true,
		"+refs/heads/*:refs/heads/*": false, "+refs/*:refs/*": false, "+refs/tags/*:refs/tags/*": false,
		"+refs/heads/*:refs/remotes/origin/*": false, "+refs/heads/*:refs/remotes/*": false,
		"+refs/heads/*:refs/remotes/o*": false,
	} {
		assert.Equal(t, want, remotes.FetchesApart(Setting{"remote", "z", "fetch", refspec}), refspec)
	}
}

func TestOnlyTheOptionsThatGitAmSavesAreHarmless(t *testing.T) {
	for text, want := range map[string]bool{
		"\n": true, " '-C1' '--whitespace=fix' '--exclude=a b'\n": true,
		" '--build-fake-ancestor=/a'\n": false, " '--directory=..' '--unsafe-paths'\n": false,
		"--reject": false, "'-p1": false,
	} {
		assert.Equal(t, want, AreApplyOptions(text), text)
	}
}
