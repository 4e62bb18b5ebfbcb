package seatbelt

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/test/seatbelttest"
)

func TestWhatOrdinaryToolsNeed(t *testing.T) {
	type query = seatbelttest.Query
	file := func(operation, path string, facts ...string) query {
		return query{Operation: operation, Path: path, Facts: facts}
	}
	named := func(operation, fact string) query { return query{Operation: operation, Facts: []string{fact}} }
	const document, regular = "/private/var/tmp/sh-thd-123", "vnode-type REGULAR-FILE"
	plain := model(t, Input{Policy: anchor(t, findImagined)})
	for _, q := range []query{
		file("file-write-data", "/private/var/tmp"), file("file-write-create", document, regular),
		file("file-write-data", document, regular),
		file("file-read-data", document, regular), file("file-write-unlink", document, regular),
		named("sysctl-read", "sysctl-name kern.sysv.semmns"),
		named("mach-lookup", "global-name com.apple.FSEvents"),
		named("mach-lookup", "global-name com.apple.SystemConfiguration.configd"),
	} {
		assert.True(t, plain.Allows(q), "%+v", q)
	}
	listsDevices := file("file-read-data", "/dev")
	preferences := named("mach-lookup", "global-name com.apple.cfprefsd.agent")
	for _, q := range []query{
		file("file-read-data", "/private/var/tmp"), file("file-write-create", "/private/var/tmp/other", regular),
		file("file-write-create", document, "vnode-type SYMLINK"),
		file("file-read-data", document+"/beneath"), listsDevices, preferences,
		named("mach-lookup", "global-name com.apple.SecurityServer"),
	} {
		assert.False(t, plain.Allows(q), "%+v", q)
	}
	assert.Contains(t, baseline, `(deny mach-lookup (xpc-service-name-prefix ""))`)
	assert.True(t, IsHereDocument(document) && !IsHereDocument(document+"/beneath"))
	assert.True(t, model(t, Input{Policy: anchor(t, findImagined, "pty:on")}).Allows(listsDevices))

	codex := model(t, Input{Policy: anchor(t, findImagined), Preferences: []string{"com.openai.codex"}})
	assert.True(t, codex.Allows(preferences))
	assert.True(t, codex.Allows(named("user-preference-read", "preference-domain com.openai.codex")))
	assert.False(t, codex.Allows(named("user-preference-read", "preference-domain com.apple.mail")))
	assert.False(t, codex.Allows(named("user-preference-write", "preference-domain com.openai.codex")))
	_, err := Compile(Input{Policy: anchor(t, findImagined), Preferences: []string{`a")) (allow default) ;`}})
	assert.ErrorContains(t, err, "only letters")
}

func TestFrameworkPythonStartsItsApplication(t *testing.T) {
	for _, version := range []string{
		"/Library/Frameworks/Python.framework/Versions/3.13",
		"/Library/Developer/CommandLineTools/Library/Frameworks/Python3.framework/Versions/3.9",
	} {
		want := []string{version + "/Resources/Python.app/Contents/MacOS/Python"}
		assert.Equal(t, want, BehindStub(version+"/bin/python3.13"))
		assert.Empty(t, BehindStub(version+"/bin/pip3"))
	}
	assert.Empty(t, BehindStub("/opt/conda/bin/python3"))
}

func TestDenialsAreTaggedForTheLog(t *testing.T) {
	m := model(t, Input{Policy: guarded(t, pattern.Rule{Kind: pattern.HideDotenv}), Tag: "contain-0123"})
	for _, path := range []string{"/Users/u/.ssh/id", project + "/.env"} {
		assert.Equal(t, "contain-0123", m.Message(seatbelttest.Query{Operation: "file-read-data", Path: path}), path)
	}
}
