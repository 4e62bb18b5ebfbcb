package learn

import (
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/advice"
)

// fold returns the paths to grant, and which of them the command made, so that a profile has to create them.
func (f *Findings) fold() (t advice.Tree, create map[string]bool) {
	t, create = advice.Tree{}, map[string]bool{}
	f.addMade(t, create)
	for name, access := range f.paths {
		f.addNeeded(t, name, access)
	}
	for dir := range f.looked {
		if resolve.Within(dir, f.site.Dir) {
			f.addNeeded(t, dir, policy.ReadAccess)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		top := t.Top(name, policy.WriteAccess)
		if !create[name] && !create[top] && !f.admits(t[name].Spec(name), name) {
			delete(t, name)
		}
	}
	f.site.Fold(t)
	f.addLookedAt(t)
	return t, create
}

// admits reports whether a spec has no risk. For a risky spec it notes a gap, and any safer setting.
func (f *Findings) admits(spec, name string) bool {
	risk := f.site.RiskOf(advice.Flag{Name: advice.GrantFlag, Value: spec}, "")
	if risk == nil {
		return true
	}
	for _, flag := range risk.Instead {
		switch flag.Name {
		case advice.LoopbackFlag:
			f.safer.Loopback = true
		case advice.PrivateFlag:
			f.safer.Private = append(f.safer.Private, flag.Value)
		}
	}
	f.addGap("use", name, "that would expose "+risk.Exposes+"; "+risk.Advice)
	return false
}

// addLookedAt makes private each directory that the command only needs to find.
func (f *Findings) addLookedAt(t advice.Tree) {
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(f.looked))) {
		isPresent := t.Top(dir, policy.ReadAccess) != "" || t.LeadsTo(dir) || f.givenLeadsTo(dir) ||
			slices.ContainsFunc(f.safer.Private, func(other string) bool { return resolve.Within(other, dir) })
		switch {
		case isPresent, f.site.IsBroad(dir), f.isFleeting(dir):
		case f.site.CanRedirect() && utf8.ValidString(dir):
			f.safer.Private = append(f.safer.Private, dir)
		default:
			f.addGap("look at", dir, "that would take a grant of all that is in it")
		}
	}
}

func (f *Findings) givenLeadsTo(dir string) bool {
	return slices.ContainsFunc(f.site.Grant.Facets(), func(facet grant.Facet) bool {
		return facet.Path() != "" && resolve.Within(facet.Path(), dir)
	})
}

func (f *Findings) addMade(t advice.Tree, create map[string]bool) {
	for _, name := range slices.Sorted(maps.Keys(f.made)) {
		st, err := resolve.Lstat(name)
		switch dir := path.Dir(name); {
		case advice.IsTemporaryDir(dir):
			t[dir] = policy.WriteAccess
		case err == nil && st.Is(unix.S_IFDIR) && !f.site.IsUserBase(name) && !looksTemporary(name):
			t[name], create[name] = policy.WriteAccess, true
		case err == nil && f.site.IsUserBase(name):
			// A directory such as ~/.cache is created along with whatever was made in it.
		case !f.site.IsTooWide(dir):
			t[dir] = policy.WriteAccess
		default:
			if err == nil {
				t[name] = policy.WriteAccess
			}
			f.addGap("create or delete", name, "that would take a grant of "+dir)
		}
	}
}

func (f *Findings) addNeeded(t advice.Tree, name string, access policy.Access) {
	dir := f.site.Dir
	if access == policy.ReadAccess && resolve.Within(name, dir) && !f.site.IsBroad(dir) {
		name = dir // a later run will read other files of the working directory
	}
	// A profile is text, and a temporary name will not come again.
	for (!utf8.ValidString(name) || looksTemporary(name) && name != dir) && !f.site.IsBroad(path.Dir(name)) {
		name = path.Dir(name)
	}
	if !f.isFleeting(name) && utf8.ValidString(name) {
		t[name] = max(t[name], access)
	}
}

// isFleeting reports whether a path has gone, or lies in what the command made in a directory such as /tmp.
func (f *Findings) isFleeting(name string) bool {
	for dir := name; dir != "/" && path.IsAbs(dir); dir = path.Dir(dir) {
		if f.made[dir] && advice.IsTemporaryDir(path.Dir(dir)) {
			return true
		}
	}
	_, err := resolve.Lstat(name)
	return err != nil
}

// looksTemporary recognises random names such as those of mkstemp.
func looksTemporary(name string) bool {
	base := strings.TrimPrefix(path.Base(name), ".")
	return strings.HasSuffix(base, ".tmp") || strings.HasPrefix(base, "tmp") && len(base) >= len("tmpXXXXXX")
}
