package relay

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/room/relay/proxy"
	"github.com/contain/contain/internal/room/relay/secret"
	"github.com/contain/contain/internal/test/jobtest"
	"github.com/contain/contain/session"
)

const variable = "DECOY_TOKEN"

var (
	fromProfile = job.Source{Origin: "profile"}
	api         = grant.Endpoint{Host: "api.test", Port: 443}
)

func withSecret(source secret.Source, hosts ...string) *Settings {
	source.Name = variable
	return &Settings{Secrets: []Secret{{Source: source, Hosts: hosts, From: job.Typed}}}
}

func withProxy(address string, from job.Source) *Settings {
	s := new(Settings)
	s.ChooseProxy(address, from, nil)
	return s
}

func TestAddSecret(t *testing.T) {
	for name, c := range map[string]struct {
		asked         Asked
		env           string
		from          job.Source
		inSession     bool
		kept          *secret.Source
		warning, fail string
	}{
		"from the variable":   {env: decoy, from: job.Typed, kept: &secret.Source{Value: decoy}},
		"from a command":      {asked: Asked{Command: "x"}, from: job.Typed, kept: &secret.Source{Command: "x"}},
		"unset":               {from: job.Typed, fail: "not set"},
		"unset in a profile":  {from: fromProfile},
		"short in a profile":  {env: "short", from: fromProfile, warning: "passed as it is"},
		"two sources":         {asked: Asked{Value: decoy, File: "x"}, from: job.Typed, fail: "only one"},
		"bad name":            {asked: Asked{Name: "A=B"}, from: job.Typed, fail: "not the name"},
		"in a session":        {env: decoy, from: job.Typed, inSession: true, kept: &secret.Source{}},
		"source in a session": {asked: Asked{File: "x"}, from: job.Typed, inSession: true, fail: "enclosing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(variable, c.env)
			s, req := new(Settings), &job.Request{Dir: job.Text(t.TempDir())}
			c.asked.Name, c.asked.Hosts = cmp.Or(c.asked.Name, variable), []string{api.Host}
			warning, err := s.AddSecret(req, c.asked, c.from, c.inSession)
			if c.fail != "" {
				require.ErrorContains(t, err, c.fail)
			} else {
				require.NoError(t, err)
			}
			assert.Contains(t, warning, c.warning)
			assert.Equal(t, c.warning != "", len(req.Env) > 0, "only a warning goes with a variable that is passed")
			if c.kept == nil {
				assert.Empty(t, s.Secrets)
			} else {
				assert.Equal(t, withSecret(*c.kept, api.Host), s)
			}
		})
	}
}

func TestUnsetSecretComesFromTheNearestEnvFile(t *testing.T) {
	t.Setenv(variable, "")
	above, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	top := above + "/project"
	require.NoError(t, os.MkdirAll(top+"/app", 0o700))
	require.NoError(t, os.Mkdir(top+"/.git", 0o700))
	add := func(file, text string, from job.Source) ([]Secret, error) {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		s := new(Settings)
		_, err := s.AddSecret(&job.Request{Dir: job.Text(top + "/app")}, Asked{Name: variable}, from, false)
		return s.Secrets, err
	}
	require.NoError(t, os.Symlink(above+"/.env", top+"/app/.env.local"))
	_, err = add(above+"/.env", variable+"="+decoy, job.Typed)
	assert.ErrorContains(t, err, "the project's .env")
	for _, file := range []string{top + "/.env", top + "/.env.local", top + "/app/.env"} {
		secrets, err := add(file, "export "+variable+"=`"+decoy+"`\r\n", job.Typed)
		require.NoError(t, err)
		assert.Equal(t, decoy, secrets[0].Value)
		assert.EqualValues(t, file, secrets[0].EnvFile)
	}
	secrets, err := add(top+"/app/.env", variable+"="+decoy, fromProfile)
	require.NoError(t, err)
	assert.Empty(t, secrets)
	_, err = add(top+"/app/.env", "stray line", job.Typed)
	assert.ErrorContains(t, err, "app/.env cannot be read: line 1")
}

func TestProfileAddsNoHostToTheUsersSecret(t *testing.T) {
	s := withSecret(secret.Source{Value: decoy}, "a.test")
	for host, from := range map[string]job.Source{"b.test": job.Typed, "c.test": fromProfile} {
		_, err := s.AddSecret(new(job.Request), Asked{Name: variable, Hosts: []string{host}}, from, false)
		require.NoError(t, err)
	}
	assert.Equal(t, withSecret(secret.Source{Value: decoy}, "a.test", "b.test"), s)
}

func TestSecretHosts(t *testing.T) {
	g, err := SecretHosts([]string{"a.test", " https://b.test:8443/"})
	require.NoError(t, err)
	assert.Equal(t, grant.MustParse("net:connect:a.test:443", "net:connect:b.test:8443"), g)
	for _, hosts := range [][]string{nil, {"*.a.test"}, {"http://a.test"}, {decoy}, make([]string, maxSecrets+1)} {
		_, err := SecretHosts(hosts)
		require.Error(t, err, hosts)
		assert.NotContains(t, err.Error(), decoy)
	}
}

func TestChooseProxy(t *testing.T) {
	s := withProxy(NoProxy, job.Typed)
	s.ChooseProxy("late.test:1", fromProfile, nil)
	assert.Nil(t, s.Proxy, "the first setting wins")

	t.Setenv("https_proxy", "proxy.test:1")
	assert.Equal(t, "proxy.test:1", withProxy(ProxyFromEnvironment, fromProfile).Proxy.HTTPS)
	for from, isChosen := range map[job.Source]bool{job.Typed: true, fromProfile: false} {
		s := new(Settings)
		s.ChooseProxy(ProxyFromEnvironment, from, []string{"https_proxy=proxy.test:1"})
		assert.Equal(t, isChosen, s.Proxy != nil, "the command is given a proxy variable")
	}
}

func TestStartRecordAndVariablesHaveNoValueAndNoLogin(t *testing.T) {
	s := withSecret(secret.Source{Value: decoy}, api.Host)
	s.ChooseProxy("user:password@proxy.test:3128", job.Typed, nil)
	req := jobtest.Request(t, plan.Default, s)
	req.Env = []string{"https_proxy=user:password@proxy.test:3128"}
	j := jobtest.MustPrepare(t, req, nil)
	assert.Equal(t, []string{"proxy http://proxy.test:3128", "secret DECOY_TOKEN=api.test:443"}, jobtest.Described(j))
	assert.NotContains(t, strings.Join(j.Env, "\n"), "password")
	assert.Equal(t, policy.Diversion{Hosts: []grant.Endpoint{api}, All: true}, j.Session.Policy.Diverted)
}

func TestKernelOnlyIsRefused(t *testing.T) {
	for _, s := range []*Settings{withSecret(secret.Source{Value: decoy}, api.Host), withProxy("p.test", job.Typed)} {
		_, err := jobtest.Prepare(t, jobtest.Request(t, plan.KernelOnly, s), nil)
		assert.ErrorContains(t, err, "need the authorizer")
	}
}

func TestBadProxyFailsOnlyIfTheUserTypedIt(t *testing.T) {
	_, err := jobtest.Prepare(t, jobtest.Request(t, plan.Default, withProxy("ftp://p.test", job.Typed)), nil)
	require.ErrorContains(t, err, "scheme")
	j := jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, withProxy("ftp://p.test", fromProfile)), nil)
	assert.Contains(t, jobtest.Warnings(j), "no proxy is used")
}

func TestChildSessionOnlyNarrows(t *testing.T) {
	prepare := func(s *Settings, parent *job.Job) (*job.Job, error) {
		return jobtest.Prepare(t, jobtest.Request(t, plan.Default, s), parent)
	}
	parent, err := prepare(withSecret(secret.Source{Value: decoy}, "a.test", "b.test"), nil)
	require.NoError(t, err)

	child, err := prepare(withSecret(secret.Source{}, "a.test"), parent)
	require.NoError(t, err)
	assert.Equal(t, []string{"secret DECOY_TOKEN=a.test:443"}, jobtest.Described(child))

	_, err = prepare(withSecret(secret.Source{}, "c.test"), parent)
	require.ErrorContains(t, err, "no secret DECOY_TOKEN for those hosts")

	child, err = prepare(withProxy("p.test", job.Typed), parent)
	require.NoError(t, err)
	assert.Contains(t, jobtest.Warnings(child), "no proxy of its own")
	assert.Empty(t, jobtest.Described(child))
}

func TestRouting(t *testing.T) {
	proxies, err := proxy.New(proxy.Settings{HTTPS: "127.0.0.1:3128", Except: "near.test"})
	require.NoError(t, err)
	c, outer := &Client{proxies: proxies}, new(session.Session)
	*secretsOf(outer) = []usable{{name: variable, hosts: []grant.Endpoint{api}, signInHosts: []grant.Endpoint{api}}}
	inner := &session.Session{Parent: outer}
	*secretsOf(inner) = slices.Clone(*secretsOf(outer))
	(*secretsOf(inner))[0].isWithheld = true

	names, server := []string{variable}, proxies.Servers()[0]
	want := Routing{To: api, Proxy: server, Secrets: names}
	assert.Equal(t, want, c.routing(inner, api))
	want.Swapped, want.AdmitsSignIn = names, true
	assert.Equal(t, want, c.routing(outer, api))

	assert.Equal(t, "relay", c.Route(outer, api).Name())
	assert.Equal(t, "proxy", c.Route(outer, grant.Endpoint{Host: api.Host, Port: 8443}).Name())
	assert.Nil(t, c.Route(outer, grant.Endpoint{Host: "near.test", Port: 443}))

	for to, isRefused := range map[grant.Endpoint]bool{
		{Host: "127.0.0.1", Port: 3128}: true, {Host: "::1", Port: 3128}: true, {Host: "127.0.0.1"}: true,
		{Host: "127.0.0.1", Port: 3129}: false, {Host: "192.0.2.1", Port: 3128}: false,
	} {
		assert.Equal(t, isRefused, c.Refusal(to) != "", to)
	}
}

func TestSourceMustBeOutOfTheSessionsReach(t *testing.T) {
	top := jobtest.Tree(t, "rw/get ro/key outside/key outside/get")
	require.NoError(t, os.Symlink(top+"/outside/key", top+"/rw/link"))
	for source, why := range map[secret.Source]string{
		{File: top + "/outside/key"}:            "",
		{File: top + "/ro/key"}:                 "could read or replace",
		{File: top + "/rw/link"}:                "could read or replace",
		{Command: top + "/outside/get"}:         "",
		{Command: "get"}:                        "", // the writable directory is taken out of PATH
		{Command: "./get"}:                      "in full",
		{Command: "sh -c '" + top + "/rw/get'"}: "could change",
	} {
		req := jobtest.Request(t, plan.Default, withSecret(source, api.Host))
		req.SearchPath = job.Text(top + "/rw:" + top + "/outside")
		_, err := jobtest.Prepare(t, jobtest.Grant(req, "fs:rw:"+top+"/rw", "fs:ro:"+top+"/ro"), nil)
		if why == "" {
			assert.NoError(t, err, source)
		} else {
			assert.ErrorContains(t, err, why, source)
		}
	}
}
