package learn

import (
	"maps"
	"slices"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/advice"
)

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
