package secret

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const value = "sk-ant-api03-Zq8x7Lw0Vn3Rt5Yb9Kc2Md4Pf6Hg1Js"

func load(t *testing.T, source Source) *Secret {
	source.Name, source.Path = "KEY", "/usr/bin:/bin"
	s, err := Load(t.Context(), source)
	require.NoError(t, err)
	return s
}

func TestSourcesAsPeopleSaveThem(t *testing.T) {
	file := t.TempDir() + "/key"
	for text, problem := range map[string]string{
		value + "\n": "", "\ufeff" + value + " \r\n": "", "": "from 8 to", value + "\nuser: me\n": "more than one line",
		"\xff\xfes\x00k\x00-\x00a\x00b\x00": "not plain UTF-8", strings.Repeat("x", 1<<20): "from 8 to",
	} {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		for _, source := range []Source{{File: file}, {Command: "/bin/cat " + file}} {
			if s, err := Load(t.Context(), source); problem == "" && assert.NoError(t, err) {
				assert.Equal(t, value, s.current())
			} else if assert.ErrorContains(t, err, problem) {
				assert.NotContains(t, err.Error(), value)
			}
		}
	}
	_, err := Load(t.Context(), Source{Name: "KEY", Command: "echo locked >&2; exit 3"})
	assert.EqualError(t, err, "cannot get the secret KEY: its command failed (exit status 3): locked")
}

func TestExpiredTokenIsRenewedBeforeItIsSent(t *testing.T) {
	token := func(expiry time.Time) string {
		claims := fmt.Appendf(nil, `{"exp":%d}`, expiry.Unix())
		return "eyJhbGci." + base64.RawURLEncoding.EncodeToString(claims) + ".c2ln"
	}
	file, stale, fresh := t.TempDir()+"/key", token(time.Now()), token(time.Now().Add(time.Hour))
	require.NoError(t, os.WriteFile(file, []byte(stale), 0o600))
	s := load(t, Source{Command: "cat " + file})
	for _, next := range []string{fresh, "not-fetched-again"} {
		require.NoError(t, os.WriteFile(file, []byte(next), 0o600))
		header := http.Header{"Authorization": {"Bearer " + s.Placeholder}}
		Put(t.Context(), header, []*Secret{s})
		assert.Equal(t, "Bearer "+fresh, header.Get("Authorization"))
	}
	assert.Equal(t, s.Placeholder+s.Placeholder, MaskOf([]*Secret{s}).Text(stale+fresh))
}

func TestRenewalsAreRationed(t *testing.T) {
	runs := t.TempDir() + "/runs"
	s := load(t, Source{Command: "echo >>" + runs + "; echo token-number-$$"})
	for range 10 {
		_, err := s.renew(t.Context(), s.current())
		require.NoError(t, err)
	}
	text, _ := os.ReadFile(runs)
	assert.Len(t, text, 1+burst)
}
