package proxy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
)

func TestChoice(t *testing.T) {
	env := map[string]string{
		"http_proxy": "plain.test:8080", "HTTPS_PROXY": " https://me:p%40ss@secure.test/ ",
		"NO_PROXY": ".corp.test, 10.0.0.0/8 db.test:5432",
	}
	c, err := New(FromEnvironment(func(name string) string { return env[name] }))
	require.NoError(t, err)
	const plain, secure, direct = "http://plain.test:8080", "https://secure.test:443", "<nil>"
	for to, want := range map[string]string{
		"a.test:80": plain, "a.test:443": secure, "a.test:22": secure, "[2001:db8::1]:443": secure,
		"badcorp.test:443": secure, "db.test:443": secure,
		"git.corp.test:443": direct, "10.1.2.3:80": direct, "db.test:5432": direct, "127.0.0.9:443": direct,
		"localhost:80": direct, "app.localhost:80": direct,
	} {
		assert.Equal(t, want, fmt.Sprint(c.For(grant.MustParse("net:connect:" + to).Facets()[0].Endpoint())), to)
	}
	assert.Equal(t, "p@ss", c.secure.Password)
	assert.NotContains(t, c.String(), "me:")
}

func TestErrorsNeverHaveThePassword(t *testing.T) {
	for _, text := range []string{
		"http://me:hunter2%zz@p.test", "http://me:hunter2/x@p.test", "me:1/hunter2@p.test", "ftp://me:hunter2@p.test",
		"http://me:hunter2@:80", "http://me:hunter2",
	} {
		_, err := New(Settings{HTTPS: text})
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
