package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/report"
)

// maxPrograms is as long as an allowlist stays readable.
const maxPrograms = 32

// Given is what the command line gave the run, apart from facets. The profile repeats these settings, so that the
// profile alone is enough.
type Given struct {
	Env       []string         `toml:"env,omitempty"`
	Hardlinks policy.Hardlinks `toml:"hardlinks,omitempty"`
	Private   []string         `toml:"private,omitempty"`
	Loopback  bool             `toml:"loopback,omitempty"`
	Domains   []string         `toml:"domains,omitempty"`
	Hold      []string         `toml:"hold,omitempty"`
	Mask      []string         `toml:"mask,omitempty"`
	Hide      []string         `toml:"hide,omitempty"`
	Protect   []string         `toml:"protect,omitempty"`
	Unguard   []string         `toml:"unguard,omitempty"`
}

// document has a profile's keys, in the order in which they are written.
type document struct {
	Version     int      `toml:"version"`
	Description string   `toml:"description"`
	Include     []string `toml:"include,omitempty"`
	Grants      []string `toml:"grants,multiline"`
	Create      []string `toml:"create,multiline,omitempty"`
	Given
}

// Profile returns the text of a profile for a command, which includes the profiles that the run had. The gaps are what
// the command did that the profile does not allow.
func (f *Findings) Profile(argv, profiles []string, given Given) (text string, gaps []string, err error) {
	fits := f.chooseProfiles()
	for _, fit := range fits {
		f.leaveTo(fit)
	}
	programs := f.execSpecs()
	paths, create := f.fold()
	others := slices.DeleteFunc(sortedSpecs(f.others), func(spec string) bool { return !f.admits(spec, spec) })
	doc := document{Version: profile.FormatVersion, Grants: []string{}, Given: f.safer}
	doc.Description = "Learnt from: " + report.QuoteAll(argv[:min(8, len(argv))])
	doc.Include, doc.Env = slices.Concat(f.includes(fits), profiles), literal(given.Env)
	private := slices.Sorted(slices.Values(slices.Concat(given.Private, doc.Private)))
	doc.Private, doc.Loopback = f.fromHome(literal(slices.Compact(private))), given.Loopback || doc.Loopback
	doc.Domains = given.Domains
	doc.Hold, doc.Mask = literal(given.Hold), literal(given.Mask)
	doc.Hide, doc.Protect, doc.Unguard = literal(given.Hide), literal(given.Protect), literal(given.Unguard)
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
	doc.Grants = slices.Concat(doc.Grants, programs, others)
	links := f.neededLinks(slices.Concat(doc.Grants, doc.Create), given.Hardlinks)
	if policy.LinkedAccess(links) > policy.NoAccess {
		doc.Hardlinks = links
	}
	doc.Grants, doc.Create = f.fromHome(literal(doc.Grants)), f.fromHome(literal(doc.Create))

	body, err := toml.Marshal(doc)
	text = "# Written by contain learn. It allows all that one run did: read it before you use it.\n"
	for _, gap := range f.gaps {
		text += fmt.Sprintf("# Not allowed: %s\n", gap)
	}
	return text + string(body), f.gaps, err
}

// execSpecs lists the programs by name, if the next run will start the same ones. Otherwise it allows all.
func (f *Findings) execSpecs() []string {
	full := grant.MustParse("exec:full").Facets()[0]
	_, needsFull := f.programs[full]
	for facet, file := range f.programs {
		isFleeting := f.isFleeting(file) || looksTemporary(file) || f.tempDir != "" && resolve.Within(file, f.tempDir)
		needsFull = needsFull || isFleeting || facet.Mode() != grant.Allowlist
	}
	if !needsFull && len(f.programs) <= maxPrograms {
		return sortedSpecs(f.programs)
	}
	for _, file := range f.programs {
		f.addProgramFile(file)
	}
	return []string{full.String()}
}

func sortedSpecs[V any](facets map[grant.Facet]V) []string {
	byText := func(a, b grant.Facet) int { return strings.Compare(a.String(), b.String()) }
	return grant.New(slices.SortedFunc(maps.Keys(facets), byText)...).Specs()
}

// neededLinks applies the hard link rule to the files that were used. The run could not, as they were outside its
// grant.
func (f *Findings) neededLinks(specs []string, given policy.Hardlinks) policy.Hardlinks {
	needed := policy.Looser(f.hardlinks, given)
	learnt, _ := grant.Parse(specs...)
	wishes := policy.WishesFor(f.site.Grant.Union(learnt).Facets(), policy.RoleUser, "", true)
	p, _, err := policy.Anchor(wishes, policy.DenyLinks, resolve.Find, nil)
	if err != nil {
		return needed
	}
	p.Release()
	allowing := [...]policy.Hardlinks{policy.ReadAccess: policy.ReadLinks, policy.WriteAccess: policy.AllowLinks}
	for name, access := range f.files {
		st, err := resolve.Lstat(name)
		if err == nil && policy.LinkedAccess(needed) < access && p.LinkedOutside(resolve.Known(name, st), access) {
			needed = allowing[access]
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

// fromHome writes the home directory as ~ in specs or paths.
func (f *Findings) fromHome(texts []string) []string {
	for i, text := range texts {
		for _, head := range []string{policy.ReadAccess.Spec(""), policy.WriteAccess.Spec(""), ""} {
			if rest, ok := strings.CutPrefix(text, head+f.site.Home+"/"); ok && f.site.Home != "" {
				texts[i] = head + "~/" + rest
			}
		}
	}
	return texts
}

// chooseProfiles returns the built-in profiles that suit what the command needed.
func (f *Findings) chooseProfiles() (chosen []*advice.Fit) {
	for _, fit := range f.site.Fits(slices.Sorted(maps.Keys(f.programNames))) {
		isEarned := slices.ContainsFunc(slices.Collect(maps.Keys(f.made)), fit.Replaces)
		for name, access := range f.paths {
			isEarned = isEarned || fit.IsEarnedBy(pathFacet(access, name), name)
		}
		for facet := range f.programs {
			isEarned = isEarned || fit.IsEarnedBy(facet, "")
		}
		if isEarned {
			chosen = append(chosen, fit)
		}
	}
	return chosen
}

// leaveTo forgets what a profile covers.
func (f *Findings) leaveTo(fit *advice.Fit) {
	for facet, file := range f.programs {
		if fit.Covers(facet, "") {
			delete(f.programs, facet)
			f.addProgramFile(file)
		}
	}
	covers := func(name string, access policy.Access) bool { return fit.Covers(pathFacet(access, name), name) }
	maps.DeleteFunc(f.paths, covers)
	maps.DeleteFunc(f.files, covers)
	maps.DeleteFunc(f.made, func(name string, _ bool) bool { return fit.Replaces(name) })
	maps.DeleteFunc(f.looked, func(name string, _ bool) bool { return covers(name, policy.ReadAccess) })
}

// addProgramFile grants the reading that an allowlist entry would have brought with it.
func (f *Findings) addProgramFile(file string) {
	if facet := pathFacet(policy.ReadAccess, file); facet.Kind() == grant.FS && !f.site.Grant.Covers(grant.New(facet)) {
		f.addPath(file, policy.ReadAccess)
	}
}

func pathFacet(access policy.Access, name string) grant.Facet {
	return advice.Flag{Name: advice.GrantFlag, Value: access.Spec(name)}.Facet()
}

// includes names the profiles. The go and rust profiles are offline, unless the downloads profile follows.
func (f *Findings) includes(fits []*advice.Fit) (names []string) {
	for _, fit := range fits {
		names = append(names, fit.Name)
	}
	isConnect := func(facet grant.Facet) bool { return facet.Mode() == grant.Connect }
	connects := slices.ContainsFunc(slices.Collect(maps.Keys(f.others)), isConnect)
	if connects && (slices.Contains(names, "go") || slices.Contains(names, "rust")) {
		names = append(names, "downloads")
	}
	return names
}
