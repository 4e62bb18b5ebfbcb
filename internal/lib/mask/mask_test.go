package mask

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/lib/gitdata"
)

const (
	token       = "ghp_Decoy0123456789ZyXwVuTsRqPoNmLk"
	certificate = "-----BEGIN CERTIFICATE-----\nMIIBdecoy0123\n-----END CERTIFICATE-----\n"
)

// samples have their secrets between « and ». All else must stay as it is.
var samples = []struct{ name, text string }{
	{".env", "PORT=3000\nDEBUG=true\nAPP_NAME=\"My Shop\"\nHOST=db.local:5432\nMAIL=me@example.test\nDIR=./var/log\n" +
		"EMPTY=\nTOKEN=${OTHER}\nURL=https://example.test/v1\nVITE_MAP_KEY=Zq8x7Lw0Vn3R\n" +
		"REGION=us-east-1\nP=${P:-80}\n"},
	{".env", "\ufeffexport API_KEY = \"«%»\" # live\nDB_PASS='«hunter two»'\nX=`«%»`\nPIN=«493817»\nLAST=«%»"},
	{".env.local", "DB=postgres://app:«%»@db:5432/app?sslmode=require\nDSN=https://«%»@sentry.test/1\n" +
		"R=redis://:«p/a@ss»@cache\nHOOK=«https://hooks.test/%»\nQ=«https://a.test/?k=v»\nM=«me:hunter@tcp/db»\n"},
	{".env", "A=redis://«hunter»@cache:6379\nB=rediss://me:«hunter»@cache\nC=postgres://app@db/app\n"},
	{"prod.env", "# OLD_KEY=«%»\n#PASSWORD='«a b c d»'\n# was «" + token + "».\n# see https://me:«pass1»@a.test\n" +
		"VITE_X=«" + token + "»\nSECRET=«#hashed»\n# old one: «%»\nTOKEN=«$ecret»\nA=«${A:-%}»\n"},
	{".env", "# pass: «hunter»\n# -----BEGIN PRIVATE KEY-----\n# «%»\n# «abcQ==»\n# -----END PRIVATE KEY-----\n"},
	{".env~", "NAME=Andr\xe9\nPASSWORD=«caf\xe9 noir»\nKEY=\"«%»\n«%»\"\nSECRET=\"«a\\\"b\\\\cd»\"\n"},
	{".envrc", "use flake\nexport A=$(pass show a) B=\"$HOME/bin\" PORT=80\nif x; then TOKEN=«%»; fi\n" +
		"export PASSWORD='«a$b c»'\n# it=that's\nKEY=\"«%»\"\ncurl https://me:«%»@a.test\nT=${TOKEN:-«hunter»}\n" +
		"export DB=\"postgres://u:«hunter»@$HOST/db\"\n"},
	{".npmrc", "registry=https://r.test/\n//r.test:4873/:_authToken=«%»\n//b.test/:_authToken=${NPM_TOKEN}\n" +
		"always-auth=true\nauth-type=legacy\n; _auth=«YTpiYw==»\n@a:registry=https://r.test:8/@a/\n" +
		"# token for CI use\nproxy=me:«hunter»@proxy.test:80\n"},
	{".yarnrc", "\"//r.test/:_authToken\" \"«%»\"\nlastUpdateCheck 1700000000\n"},
	{".yarnrc.yml", "npmScopes:\n  a:\n    npmAuthToken: «%»\n  b:\n    npmAuthToken: \"${T}\"\nnodeLinker: pnp\n"},
	{".pypirc", "[distutils]\nindex-servers =\n  pypi\n[pypi]\nusername = __token__\npassword = «% #x»\n" +
		"[b]\npassword:«%»\n"},
	{"pip.conf", "[global]\nextra-index-url = https://a.test\n  https://me:«%»@b.test/simple\n"},
	{".netrc", "machine a.test login me password «%»\nmachine b.test\n  login me\n  password \"«a b c d»\"\n"},
	{".git-credentials", "https://me:«%=»@a.test\nhttps://«" + token + "»@b.test\n"},
	{"gradle.properties", "org.gradle.jvmargs=-Xmx2g -Dhttp.proxyPassword=«%»\nsigning.password=«%»\n"},
	{".gitconfig", "[remote \"a\"]\n\turl = git@a.test:b/c\n\turl = ssh://git@a.test/c\n\turl = https://me@a.test/c\n" +
		"[user]\n\tsigningkey = 0A46826A1B2C3D4E\n[credential]\n\thelper = store\n\tusername = me\n[core]askpass=x\n"},
	{".gitconfig", "[remote \"a\"]\n\turl = https://me:«%»@a.test/c # x\n[url \"https://«" + token + "»@a.test/\"]\n" +
		"\tinsteadOf = gh:\n[http \"https://a.test/\"]\n\textraheader = \"«AUTHORIZATION: basic %»\"\n" +
		"[sendemail]smtpPass = «\"a\\\"b\"c»\\\n«%»\n[credential]\n\thelper = \"!f() { echo password=«%»; }; f\"\n"},
	{"a.tfstate.1", `{"version": 4, "a": [{"password": "«hunter»", "type": "db"}, "«%\n\"»"], "b": {}, "n": null}`},
	{"secrets.yaml", "---\ndb:\n  host: db.test # main\n  password: «hunter»\n  # password: «before»\n" +
		"keys:\n- «abcd»\ncert: |\n  «%»\n  «ab: c»\nlist:\n  - name: a\n    token: '«%»'\n  - b\ntags: [a, b]\n"},
	{"a.toml", "[db]\nport = 5432\npassword = \"«%»\" # x\nhosts = [\n  \"a.test\",\n  \"«%»\",\n]\n"},
	{"a.tfvars", "region = \"eu-west-1\"\nsecrets = {\n  db = \"«hunter»\"\n}\n"},
	{"ca.pem", "# Issuer: CN=Test\n" + certificate + certificate},
	{"id_rsa.pub", "ssh-rsa AAAAB3NzaC1yc2E me@host\n"},
	{"tls.pem", "-----BEGIN PRIVATE KEY-----\n«%»\n-----END PRIVATE KEY-----\n"},
	{"master.key", "«%»"},
	{"unknown", "«YWJjZGU=»"},
	{"unknown", "«%=»\n"},
	{".env", "PORT=80\n«stray %»\nA=1\n  «KEY: hunter»\nB=2\n«abcQ=»\n"},
	{".env", "«PORT=80»\n«KEY=\"%»\n«a=plain»\n"},
	{".env", "«K=%»\n«some words»\n«more words»\n"},
	{".env", "TOKEN_TTL=3600\nAUTH_URL=http://localhost:3000\nKEY_PATH=./k.pem\nDB_PASSWORD=null\nKEY_FILE=«%»\n" +
		"NODE_OPTIONS=--max-old-space-size=4096\nARGS=«--key=hunter»\n# the password is «hunter3»\n" +
		"# a token is needed\n"},
	{".env", "«\xff\xfeA\x00=\x00%»"},
	{"a.json", "«{\"a\": \"%\",»\n"},
	{"a.toml", "«a = \"\"\"»\n«b = c»\n«\"\"\"»\n"},
	{"empty.key", ""},
}

var marked = regexp.MustCompile(`«[^»]*»`)

func TestSecretsAreMaskedAndComeBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 100 {
		for _, sample := range samples {
			f, text := FormatOf(sample.name), sample.text
			for strings.Contains(text, "%") {
				value, alphabet := make([]byte, 20+random.IntN(30)), alphanumerics[:[]int{16, 62}[random.IntN(2)]]
				for i := range value {
					value[i] = alphabet[random.IntN(len(alphabet))]
				}
				text = strings.Replace(text, "%", string(value), 1)
			}
			if round%2 == 1 {
				text = strings.ReplaceAll(text, "\n", "\r\n")
			}
			unmark := strings.NewReplacer("«", "", "»", "").Replace
			real := unmark(text)
			masked, names := Apply(f, real)
			require.Len(t, masked, len(real))
			at := 0
			secrets := marked.FindAllString(text, -1)
			for i, public := range marked.Split(text, -1) {
				require.Equal(t, public, masked[at:at+len(public)], "%s\n%s", sample.name, masked)
				if i < len(secrets) {
					require.NotContains(t, masked+fmt.Sprint(names), unmark(secrets[i]), sample.name)
					at += len(public) + len(unmark(secrets[i]))
				}
			}
			again, _ := Apply(f, masked)
			require.Equal(t, masked, again)
			switch f {
			case GitConfig:
				_, err := gitdata.ParseConfig(masked)
				require.NoError(t, err)
			case jsonData:
				require.Equal(t, json.Valid([]byte(real)), json.Valid([]byte(masked)))
			}
			for _, added := range []string{"", "\n\n"} {
				if added == "" || names != nil {
					restored, dropped, left := Restore(f, real, masked+added)
					require.Equal(t, real+added, restored)
					require.Empty(t, append(dropped, left...), sample.name)
				}
			}
			_, _, left := Restore(f, "", masked)
			require.Equal(t, secrets != nil, left != nil, masked)
			require.Subset(t, left, names, masked)
		}
	}
}

func TestDamagedFilesKeepTheirLengthAndComeBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20000 {
		sample := samples[random.IntN(len(samples))]
		text := []byte(strings.NewReplacer("«", "", "»", "", "%", "Zq8x7Lw0Vn3Rt5Yb9Kc2").Replace(sample.text) + "\n")
		for range 1 + random.IntN(4) {
			const noise = "\"'`\\\n\r #=:@/$[]-;"
			text[random.IntN(len(text))] = noise[random.IntN(len(noise))]
		}
		f, real := FormatOf(sample.name), string(text)
		masked, _ := Apply(f, real)
		require.Len(t, masked, len(real))
		require.Equal(t, strings.Count(real, "\n"), strings.Count(masked, "\n"))
		again, _ := Apply(f, masked)
		require.Equal(t, masked, again, "%q", real)
		restored, _, _ := Restore(f, real, masked)
		require.Equal(t, real, restored)
		if _, err := gitdata.ParseConfig(real); err == nil && f == GitConfig {
			_, err = gitdata.ParseConfig(masked)
			require.NoError(t, err, "%q", real)
		}
	}
}

func TestDotenvValueBecomesTheRelaysPlaceholder(t *testing.T) {
	masked, names := Apply(dotenv, "A=1\nGH='"+token+"'\n")
	assert.Equal(t, "A=1\nGH='"+Placeholder("GH", token)+"'\n", masked)
	assert.Equal(t, []string{"GH"}, names)
}

func TestValueComesBackOnlyWhereItWas(t *testing.T) {
	const old, key, url = "# KEY=00112233\n", "KEY='9f86d081'\n", "DB=postgres://me:hunter@db/a\n"
	masked, _ := Apply(dotenv, old+key+url)
	p := Placeholder("KEY", "9f86d081")
	for _, c := range []struct{ from, to, has, dropped, left string }{
		{"'" + p + "'", `"` + p + `"` + "\nNEW=1", "KEY=\"9f86d081\"\nNEW=1\n" + url, "", ""},
		{"\nKEY=", "\n# KEY=", "# " + key, "", ""},
		{"\nKEY=", "\nstray line\nKEY=", key, "", ""},
		{"# KEY=" + p + "\n", "", key, "KEY", ""},
		{"'" + p + "'", "another", "KEY=another", "KEY", ""},
		{"\nKEY=", "\nVITE_X=", "VITE_X='" + p, "KEY", "VITE_X"},
		{"DB=", "COPY=x-" + p + "\nDB=", "x-" + p, "", "COPY"},
		{"@db", "@other.test", "@other.test", "DB", "DB"},
	} {
		restored, dropped, left := Restore(dotenv, old+key+url, strings.Replace(masked, c.from, c.to, 1))
		assert.Contains(t, restored, c.has)
		assert.Equal(t, c.dropped, strings.Join(dropped, " "), c.to)
		assert.Equal(t, c.left, strings.Join(left, " "), c.to)
	}
	masked, _ = Apply(dotenv, "KEY='a #b'\n")
	restored, _, _ := Restore(dotenv, "KEY='a #b'\n", strings.ReplaceAll(masked, "'", ""))
	assert.Equal(t, "KEY='a #b'\n", restored)
	masked, _ = Apply(keys, token+"\n")
	_, dropped, left := Restore(keys, token+"\n", masked+"more\n")
	assert.Equal(t, []string{wholeFile, wholeFile}, append(dropped, left...))
}
