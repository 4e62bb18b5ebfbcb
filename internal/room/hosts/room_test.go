package hosts

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/internal/test/jobtest"
)

func prepare(t *testing.T, parent *job.Job, domains []string, specs ...string) *job.Job {
	settings := new(Settings)
	settings.AddDomains(domains, job.Typed)
	site := job.Site{Host: jobtest.Linux, Find: resolve.Find, Parent: parent}
	if parent == nil {
		site.Authorizer = esauth.NewAuthorizer(t.TempDir())
	}
	j, err := jobtest.PrepareIn(t, jobtest.Grant(jobtest.Request(t, plan.Default, settings), specs...), site)
	require.NoError(t, err)
	return j
}

// begin opens a job's session, and returns the list that its records are added to.
func begin(a *esauth.Authorizer, j *job.Job, detail event.Detail) *[]esauth.Record {
	var records []esauth.Record
	a.Begin(j.Session, j.StartRecord(), detail, func(r esauth.Record) { records = append(records, r) })
	return &records
}

type caller struct{}

func (caller) Describe() esauth.Process                { return esauth.Process{} }
func (caller) Answer(event.Verdict) esauth.Enforcement { return esauth.Enforcement{} }

func TestParseDomain(t *testing.T) {
	for text, want := range map[string]string{
		"a.test": "a.test", "*.a.test": "a.test", ".A.test:8443": "a.test:8443", "https://a.test": "a.test:443",
	} {
		got, err := ParseDomain(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.String())
	}
	for text, why := range map[string]string{
		"": "missing", "com": "public suffix", "*.github.io": "public suffix",
		"*": "not a name", "localhost": "not a name", "192.0.2.1": "not a name",
	} {
		_, err := ParseDomain(text)
		assert.ErrorContains(t, err, why, text)
	}
}

func TestStartRecordListsEachDomainOnce(t *testing.T) {
	j := prepare(t, nil, []string{"a.test", "*.a.test", "b.test:443"})
	assert.Equal(t, []string{"domain a.test", "domain b.test:443"}, jobtest.Described(j))
}

func TestProgramsOfTheCommandHaveTheirOwnDomains(t *testing.T) {
	settings := new(Settings)
	settings.AddDomains([]string{"a.test"}, job.Typed)
	settings.AddChildrensDomains([]string{"x.a.test"})
	req := jobtest.Request(t, plan.Default, settings)
	req.NarrowChildren = true
	assert.Equal(t, []string{"domain x.a.test"}, jobtest.Described(jobtest.MustPrepare(t, req, nil).Narrowed()))
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		mode    plan.Mode
		domains []string
		why     string
	}{
		{plan.KernelOnly, []string{"a.test"}, "need the authorizer"},
		{plan.Default, []string{"com"}, "public suffix"},
		{plan.Default, make([]string, job.MaxNetFacets+1), "may have 1024 domains"},
	} {
		settings := new(Settings)
		settings.AddDomains(c.domains, job.Typed)
		_, err := jobtest.Prepare(t, jobtest.Request(t, c.mode, settings), nil)
		assert.ErrorContains(t, err, c.why)
	}
	jobtest.MustPrepare(t, jobtest.Request(t, plan.KernelOnly, new(Settings)), nil)
}

func TestChildSessionHasNoMoreOfADomainThanItsParent(t *testing.T) {
	parent := prepare(t, nil, []string{"a.test:443"})
	assert.NotContains(t, jobtest.Warnings(prepare(t, parent, []string{"x.a.test:443"})), "narrowed")
	assert.Equal(t, []string{"domain a.test:443"}, jobtest.Described(prepare(t, parent, nil, "net:connect:*")))

	child := prepare(t, parent, []string{"a.test"})
	assert.Contains(t, jobtest.Warnings(child), "the domain a.test is narrowed")
	for port, want := range map[uint16]bool{443: true, 80: false} {
		e := &event.Event{Endpoint: grant.Endpoint{Host: "x.a.test", Port: port}}
		assert.Equal(t, want, parent.Authorizer.Allows(child.Session, esauth.Connect, e), port)
	}
}

func TestOnlyTheFirstUseOfANameIsAnAdmission(t *testing.T) {
	parent := prepare(t, nil, []string{"a.test"}, "net:connect:granted.a.test")
	child := prepare(t, parent, []string{"x.a.test"})
	a := parent.Authorizer
	all, denials := begin(a, parent, event.Decisions), begin(a, child, event.Denials)
	for _, c := range []struct {
		by   *job.Job
		host string
	}{
		{parent, "y.a.test"}, {parent, "y.a.test"}, {parent, "granted.a.test"},
		{child, "z.a.test"}, {child, "x.a.test"},
	} {
		e := &event.Event{Endpoint: grant.Endpoint{Host: c.host, Port: 443}}
		a.Authorize(c.by.Session, esauth.Connect, e, caller{})
	}
	admissions := func(records []esauth.Record) (lines []string) {
		for _, r := range records {
			if r.Change != nil {
				lines = append(lines, r.Change.Specs[0]+" by "+r.Change.Domain)
			}
		}
		return lines
	}
	assert.ElementsMatch(t, []string{
		"net:connect:y.a.test:443 by a.test",
		"net:connect:x.a.test:443 by a.test",
		"net:connect:x.a.test:443 by x.a.test",
	}, admissions(*all))
	assert.Empty(t, admissions(*denials))
}

func TestEndRecordListsTheHostsWhoseLastConnectionFailed(t *testing.T) {
	j := prepare(t, nil, nil)
	records := begin(j.Authorizer, j, event.Denials)
	route.NoteDial(j.Session, grant.Endpoint{Host: "::1", Port: 1}, "refused")
	route.NoteDial(j.Session, grant.Endpoint{Host: "127.0.0.1", Port: 1}, "")
	route.NoteDial(j.Session, grant.Endpoint{Host: "a.test", Port: 1}, "refused")
	j.End(j.Authorizer, new(job.Result))
	assert.Equal(t, []esauth.Unreached{{Target: "a.test:1", Error: "refused"}}, (*records)[1].Unreached)
}

func TestNameBeneathADomainLeadsToNoInternalAddress(t *testing.T) {
	j := prepare(t, nil, []string{"a.test"}, "net:connect:granted.test", "net:connect:10.0.0.2")
	addrs := []netip.Addr{
		netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("192.0.2.1"),
	}
	fit, barred := route.Vet(j.Session, grant.Endpoint{Host: "x.a.test", Port: 1}, addrs)
	assert.Equal(t, addrs[1:], fit)
	assert.Equal(t, []grant.Endpoint{{Host: "10.0.0.1", Port: 1}}, barred)
	fit, _ = route.Vet(j.Session, grant.Endpoint{Host: "granted.test", Port: 1}, addrs)
	assert.Equal(t, addrs, fit)
}
