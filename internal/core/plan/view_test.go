package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/landlock"
)

func viewPlan(t *testing.T, abi landlock.ABI, v View, own, children *policy.Policy) *Plan {
	t.Helper()
	host := linux(abi)
	host.View, host.View.MayWork = v, true
	p, err := Make(host, Fast, own, children)
	require.NoError(t, err)
	return p
}

func withPrivateTmp(t *testing.T, specs ...string) *policy.Policy {
	p := policyOf(t, append(specs, "fs:rw:/store")...)
	p.AddStandIn(policy.StandIn{Dir: "/tmp", Store: "/store"})
	return p
}

func TestViewTrapsOnlyWhatAFeatureNeeds(t *testing.T) {
	type traps struct{ files, directories, followingStat, lstat bool }
	none, all := traps{}, traps{true, true, true, true}
	for name, c := range map[string]struct {
		view          View
		own, children *policy.Policy
		want          traps
	}{
		"plain":                  {own: policyOf(t), want: none},
		"a named host":           {own: policyOf(t, "net:connect:host.test"), want: none},
		"a private directory":    {own: withPrivateTmp(t), want: none},
		"children":               {own: policyOf(t), children: policyOf(t), want: none},
		"live":                   {view: View{IsLive: true}, own: policyOf(t), want: traps{files: true}},
		"live, with children":    {view: View{IsLive: true}, own: policyOf(t), children: policyOf(t), want: traps{files: true, directories: true}},
		"seeds":                  {view: View{HasSeeds: true}, own: withPrivateTmp(t), want: traps{files: true, followingStat: true}},
		"seeds that list":        {view: View{HasSeeds: true, ListsSeeds: true}, own: withPrivateTmp(t), want: traps{true, true, true, false}},
		"questions":              {view: View{Asks: true}, own: policyOf(t), want: all},
		"an inherited directory": {view: View{InheritsDir: true}, own: policyOf(t), want: all},
	} {
		p := viewPlan(t, newestABI, c.view, c.own, c.children)
		assert.True(t, p.View, name)
		assert.Equal(t, c.want, traps{p.Traps.Reads, p.Traps.Reads && !p.Traps.PassesDirectories, p.Traps.SeesFiles(), p.Traps.Stat}, name)
	}
}

func TestGrantThatTheViewCannotHoldGetsThePlanWithoutIt(t *testing.T) {
	for cause, policies := range map[string][2]*policy.Policy{
		"/dev/pts":          {policyOf(t, "fs:ro:/dev")},
		"resolver":          {policyOf(t, "fs:rw:/etc")},
		"private directory": {withPrivateTmp(t, "fs:ro:/tmp/token"), policyOf(t, "fs:rw:/store")},
	} {
		p := viewPlan(t, newestABI, View{}, policies[0], policies[1])
		assert.Contains(t, p.NoView, cause)
		without, err := Make(linux(newestABI), Fast, policies[0], policies[1])
		require.NoError(t, err)
		without.NoView = p.NoView
		assert.Equal(t, without, p)
	}
}

func TestOnlyFastHasAView(t *testing.T) {
	host := linux(newestABI)
	host.View.MayWork = true
	for _, mode := range modes {
		p, err := Make(host, mode, policyOf(t), nil)
		require.NoError(t, err)
		assert.Equal(t, mode == Fast, p.View, mode)
	}
}

func TestChildIsNotSaidToBeHeldByTheView(t *testing.T) {
	inView := childOf(t, viewPlan(t, newestABI, View{}, policyOf(t), nil), policyOf(t))
	without := childOf(t, planFor(t, newestABI, Fast), policyOf(t))
	rowOf := func(p *Plan, op esauth.Operation) Row {
		return p.Rows[slices.IndexFunc(p.Rows, func(r Row) bool { return r.Operation == op })]
	}
	for _, op := range []esauth.Operation{esauth.MetadataRead, esauth.Open} {
		assert.Equal(t, Nobody, rowOf(inView, op).Holder, op)
		assert.Equal(t, rowOf(without, op), rowOf(inView, op))
	}
	for _, op := range []esauth.Operation{esauth.Read, esauth.DirectoryEnumerate} {
		assert.Equal(t, Kernel, rowOf(inView, op).Holder, op)
		assert.Contains(t, rowOf(inView, op).Limit, "denials within the outermost grant are not explained")
	}
}
