package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSecretsAreToldByName(t *testing.T) {
	for _, name := range []string{
		"//registry.test/:_authToken", "_auth", "_password", "username", "otp", "key", "npmAuthIdent",
		"YARN_NPM_AUTH_TOKEN", "CARGO_REGISTRIES_WORK_TOKEN", "UV_INDEX_WORK_PASSWORD", "ANTHROPIC_API_KEY", "apiKey",
		"http.extraHeader", "GITHUB_PAT",
	} {
		assert.True(t, IsSecret(name, "decoy"), name)
	}
	for name, value := range map[string]string{
		"ignore-scripts": "true", "always-auth": "true", "init-author-name": "A", "keyring-provider": "import",
		"GOPRIVATE": "x", "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "32000", "PYTHONPATH": "src", "minimum-release-age": "1440",
	} {
		assert.False(t, IsSecret(name, value), name)
	}
}

func TestLoginsLeaveAURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://user:decoy@host.test/simple":              "https://host.test/simple",
		"https://decoy@host.test":                          "https://host.test",
		"https://user:de/c@oy@host.test/":                  "https://host.test/",
		"https://u:decoy@a.test,https://u:decoy@b.test|x":  "https://a.test,https://b.test|x",
		"https://u:decoy@a.test https://decoy@b.test":      "https://a.test https://b.test",
		"user:decoy@proxy.test:8080":                       "proxy.test:8080",
		"https://host.test/?arch=arm&access_token=decoy&x": "https://host.test/?arch=arm&access_token=&x",
		"https://host.test:8443/@scope/name@1":             "https://host.test:8443/@scope/name@1",
		"ssh://git@host.test/repository":                   "ssh://git@host.test/repository",
		"someone@example.invalid":                          "someone@example.invalid",
		"@scope:registry":                                  "@scope:registry",
	} {
		assert.Equal(t, want, WithoutLogins(text))
	}
}

func TestNpmSettingsAreCarried(t *testing.T) {
	t.Setenv("WORK_HOST", "work.test")
	t.Setenv("WORK_TOKEN", "decoy")
	global := ParseNpm("omit[]=dev\nomit[]=peer\nstrict-ssl=true\nfund=true\n")
	user := ParseNpm("\ufeffignore-scripts\r\n; _authToken=decoy\r\nfund = false # decoy\r\nomit[]=optional\r\n" +
		"//work.test/:_authToken=decoy\r\nDECOY0123\r\n@work:registry=https://me:decoy@${WORK_HOST}/${WORK_TOKEN}\r\n" +
		"cache=~/elsewhere\r\nmessage=\"a; b\"\r\n_\x00a\x00u\x00t\x00h\x00=decoy")
	assert.Equal(
		t,
		"strict-ssl=true\nignore-scripts=true\nfund=false\nomit[]=optional\n"+
			"@work:registry=https://work.test/\nmessage=\"a; b\"\n",
		Merge(global, user).Carried(),
	)
}

func TestPipSettingsAreCarried(t *testing.T) {
	global := ParsePip("[global]\nindex-url = https://old.test\ntimeout = 5\n[install]\nonly-binary = :all:\n")
	user := ParsePip(
		"[global]\n  Index_URL: https://me:decoy@work.test\n  extra-index-url =\n" +
			"    https://decoy@a.test\n\n    # decoy\n    https://b.test\n",
	)
	assert.Equal(
		t,
		"[global]\ntimeout=5\nindex-url=https://work.test\nextra-index-url=\n\thttps://a.test\n\thttps://b.test\n"+
			"[install]\nonly-binary=:all:\n",
		Merge(global, user).Carried(),
	)
}

func TestFirstSecretReadsAnyFormat(t *testing.T) {
	for text, want := range map[string]int{
		"enableScripts: false\nnpmAlwaysAuth: true\n":              0,
		"[[index]]\nurl = \"https://work.test/simple\"\n":          0,
		"enableScripts: false\nnpmAuthToken:\n  decoy\n":           2,
		"\"//work.test/:_authToken\" \"decoy\"":                    1,
		"[install]\nregistry = { url = \"x\", token = \"decoy\" }": 2,
		"# url = \"https://me:decoy@work.test\"":                   1,
		"\xff\xfet\x00o\x00k\x00e\x00n\x00":                        1,
	} {
		assert.Equal(t, want, FirstSecret(text), "%q", text)
	}
}
