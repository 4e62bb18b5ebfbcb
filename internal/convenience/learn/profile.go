package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/convenience/profile"
	"github.com/contain/contain/internal/convenience/report"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// maxPrograms is as long as an allowlist stays readable.
const maxPrograms = 32

// Given is what the command line gave the run, apart from facets. The profile
// repeats it, so that the profile alone is enough.
type Given struct {
	Command   []string
	Profiles  []string
	Env       []string
	Hardlinks policy.Hardlinks
	Private   []string
	Loopback  bool
}

type document struct {
	Version     int      `toml:"version"`
	Description string   `toml:"description"`
	Include     []string `toml:"include,omitempty"`
	Grants      []string `toml:"grants,multiline"`
	Create      []string `toml:"create,multiline,omitempty"`
	Env         []string `toml:"env,omitempty"`
	Hardlinks   string   `toml:"hardlinks,omitempty"`
	Private     []string `toml:"private,omitempty"`
	Loopback    bool     `toml:"loopback,omitempty"`
}

// Profile returns the profile's text, and what the command did that it does not allow.
func (f *Findings) Profile(given Given) (text string, gaps []string, err error) {
	programs := f.execSpecs()
	paths, create := f.fold()
	doc := document{
		Version: profile.FormatVersion, Description: "Learnt from: " + report.QuoteAll(given.Command[:min(8, len(given.Command))]),
		Include: given.Profiles, Env: literal(given.Env), Grants: []string{}, Private: literal(given.Private), Loopback: given.Loopback,
	}
	for _, g := range f.given {
		if g.Origin == policy.OriginGrant {
			doc.Grants = append(doc.Grants, g.Spec)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		if create[name] {
			doc.Create = append(doc.Create, paths[name].Spec(name))
		} else {
			doc.Grants = append(doc.Grants, paths[name].Spec(name))
		}
	}
	doc.Grants = slices.Concat(doc.Grants, programs, sortedSpecs(f.others))
	if links := f.neededLinks(slices.Concat(doc.Grants, doc.Create), given.Hardlinks); policy.LinkedAccess(links) > policy.NoAccess {
		doc.Hardlinks = string(links)
	}
	doc.Grants, doc.Create = f.fromHome(literal(doc.Grants)), f.fromHome(literal(doc.Create))

	body, err := toml.Marshal(doc)
	text = "# Written by contain learn. It allows all that one run did: read it before you use it.\n"
	for _, gap := range f.gaps {
		text += fmt.Sprintf("# Not allowed: %s\n", gap)
	}
	return text + string(body), f.gaps, err
}

// execSpecs lists the programs by name where that will hold for the next run.
func (f *Findings) execSpecs() []string {
	full := grant.MustParse("exec:full").Facets()[0]
	_, needsFull := f.programs[full]
	for facet, file := range f.programs {
		_, err := resolve.Lstat(file)
		isFleeting := err != nil || looksTemporary(file) || f.tempDir != "" && resolve.Within(file, f.tempDir)
		needsFull = needsFull || isFleeting || facet.Mode() != grant.Allowlist
	}
	if !needsFull && len(f.programs) <= maxPrograms {
		return sortedSpecs(f.programs)
	}
	// An entry would have brought read access with it.
	given := f.givenGrant()
	for _, file := range f.programs {
		if g, err := grant.Parse(policy.ReadAccess.Spec(file)); err == nil && !given.Covers(g) {
			f.addPath(file, policy.ReadAccess)
		}
	}
	return []string{full.String()}
}

func (f *Findings) givenGrant() grant.Grant {
	var specs []string
	for _, g := range f.given {
		specs = append(specs, g.Spec)
	}
	g, _ := grant.Parse(specs...) // they were in effect
	return g
}

func sortedSpecs[V any](facets map[grant.Facet]V) []string {
	sorted := slices.SortedFunc(maps.Keys(facets), func(a, b grant.Facet) int { return strings.Compare(a.String(), b.String()) })
	return grant.New(sorted...).Specs()
}

// neededLinks applies the link rule to the files that were used, which the run
// could not: they were outside its grant.
func (f *Findings) neededLinks(specs []string, given policy.Hardlinks) policy.Hardlinks {
	needed := policy.Looser(f.hardlinks, given)
	learnt, _ := grant.Parse(specs...)
	wishes := policy.WishesFor(f.givenGrant().Union(learnt).Facets(), "", true)
	p, _, err := policy.Anchor(wishes, policy.DenyLinks, resolve.Find, nil)
	if err != nil {
		return needed
	}
	p.Release()
	for name, access := range f.files {
		if st, err := resolve.Lstat(name); err == nil && policy.LinkedAccess(needed) < access && p.LinkedOutside(resolve.Known(name, st), access) {
			needed = map[policy.Access]policy.Hardlinks{policy.ReadAccess: policy.ReadLinks, policy.WriteAccess: policy.AllowLinks}[access]
		}
	}
	return needed
}

// literal keeps a profile from reading a dollar sign as a variable.
func literal(texts []string) []string {
	for i, text := range texts {
		texts[i] = strings.ReplaceAll(text, "$", "$$")
	}
	return texts
}

func (f *Findings) fromHome(specs []string) []string {
	for i, spec := range specs {
		for _, access := range []policy.Access{policy.ReadAccess, policy.WriteAccess} {
			if rest, ok := strings.CutPrefix(spec, access.Spec(f.home+"/")); ok && f.home != "" {
				specs[i] = access.Spec("~/" + rest)
			}
		}
	}
	return specs
}
