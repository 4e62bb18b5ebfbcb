package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCarryXMLCutsOutSecrets(t *testing.T) {
	const text = `<?xml version="1.0" encoding="ISO-8859-1"?>
<settings xmlns="http://example.test/x"><!-- <password>old</password> -->
<server><id>a</id><password><![CDATA[decoy]]></password><privateKey/>` +
		`<httpHeaders><value>decoy</value></httpHeaders></server>
<url>https://user:decoy@example.test/</url><empty/></settings>`
	carried, line, err := CarryXML(text)
	require.NoError(t, err)
	assert.Equal(t, 3, line)
	assert.Equal(t, `<?xml version="1.0" encoding="ISO-8859-1"?>
<settings xmlns="http://example.test/x">
<server><id>a</id></server>
<url>https://example.test/</url><empty/></settings>`, carried)

	_, line, err = CarryXML("<settings><!-- a password goes here --></settings>")
	assert.Equal(t, []any{0, nil}, []any{line, err})
	carried, line, err = CarryXML("<settings><password>decoy")
	require.Error(t, err)
	assert.Equal(t, []any{"", 1}, []any{carried, line})
}

func TestPropertiesAreCarriedWithoutSecrets(t *testing.T) {
	text := "# a comment\r\norg.gradle.jvmargs = -Xmx1g\r\nsigning.key=abc\\\r\n  def==\r\n" +
		"repoPassword: decoy\r\nparallel true\r\n"
	assert.Equal(t, "org.gradle.jvmargs=-Xmx1g\nparallel=true\n", ParseProperties(text).Carried())
	assert.Equal(t, "-Xmx1g  -Da=b", WithoutSecrets(`-Xmx1g -Dproxy.password="a b" -Da=b`))
}

func TestFirstSecretAssignment(t *testing.T) {
	for text, line := range map[string]int{
		"source ~/key-bindings.zsh\nbindkey -v # password": 0,
		"export TOKEN=$(pass show a) KEY_FILE=~/.key":      0,
		"alias l=ls\nexport GH_TOKEN='decoy'":              2,
		"export PROXY=http://user:decoy@proxy.test":        1,
	} {
		assert.Equal(t, line, FirstSecretAssignment(text), text)
	}
}

func readEnv(t *testing.T, text string) ([]string, error) {
	file := filepath.Join(t.TempDir(), "env")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return ReadEnvFile(file)
}

func TestEnvFileKeepsValuesAsWritten(t *testing.T) {
	for text, want := range map[string]string{
		"A=1": "A=1", "\ufeffA=1\r\n": "A=1", "export A = 1 # note": "A=1", "A=": "A=", "A=1\nA=2": "A=2",
		"A=a=b":      "A=a=b",
		"A=p$WORD#1": "A=p$WORD#1", `A="${B}"`: "A=${B}", `A={"k": "v"}`: `A={"k": "v"}`, "A='x # y'": "A=x # y",
		"A=\"one\r\ntwo\"": "A=one\ntwo", `A="one\ntwo"`: "A=one\ntwo", `A='C:\dir'`: `A=C:\dir`,
		"A=é": "A=é", "A= # note": "A=",
		`A="say \"hi\""`: `A=say "hi"`, `A="C:\dir"`: `A=C:\dir`, "A=#1": "A=#1",
		"# note\n\n  A=1 # a # b \n": "A=1", "A=a b\t": "A=a b", `A="''"`: "A=''", `A="a" # "b"`: "A=a", "A= ": "A=",
	} {
		env, err := readEnv(t, text)
		if assert.NoError(t, err, text) {
			assert.Equal(t, []string{want}, env, text)
		}
	}
}

func TestEnvFileErrorsNameTheCauseAndNoValue(t *testing.T) {
	for text, cause := range map[string]string{
		"A=decoy\nB\n": "line 2", "A=decoy\nB=\"decoy\nC=decoy": "line 2", "A B=decoy": "line 1", "=decoy": "line 1",
		"A='a'decoy":         "line 1",
		"\xff\xfeA\x00=\x00": "UTF-16", "A=decoy\rB=2": "carriage return",
		"A=" + strings.Repeat("x", maxEnvFile): "1 MiB", "A=caf\xe9": "UTF-8",
	} {
		_, err := readEnv(t, text)
		if assert.ErrorContains(t, err, cause, text[:min(len(text), 40)]) {
			assert.NotContains(t, err.Error(), "decoy")
		}
	}
}
