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

// fold returns the paths to grant, and those of them that the command made and
// that a profile has to make.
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
		if !create[name] && (t.Top(name, policy.WriteAccess) == "" || !create[t.Top(name, policy.WriteAccess)]) && !f.admits(t[name].Spec(name), name) {
			delete(t, name)
		}
	}
	f.site.Fold(t)
	f.addLookedAt(t)
	return t, create
}

// admits passes a plain spec. For a risky one it takes the safe way, if there is one, and says so.
func (f *Findings) admits(spec, name string) bool {
	risk := f.site.RiskOf(advice.Flag{Name: advice.GrantFlag, Value: spec}, "")
	if risk == nil {
		return true
	}
	for _, flag := range risk.Instead {
		if f.loopback = f.loopback || flag.Name == advice.LoopbackFlag; flag.Name == advice.PrivateFlag {
			f.private = append(f.private, flag.Value)
		}
	}
	f.addGap("use", name, "that would expose "+risk.Exposes+"; "+risk.Advice)
	return false
}

// addLookedAt has an empty directory stand for each that the command only needs to find.
func (f *Findings) addLookedAt(t advice.Tree) {
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(f.looked))) {
		leadsToPrivate := slices.ContainsFunc(f.private, func(other string) bool { return resolve.Within(other, dir) })
		switch {
		case f.site.IsBroad(dir), t.Top(dir, policy.ReadAccess) != "", t.LeadsTo(dir), f.givenLeadsTo(dir), leadsToPrivate, f.isFleeting(dir):
		case f.site.CanRedirect() && utf8.ValidString(dir):
			f.private = append(f.private, dir)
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
			// It comes with whatever was made in it.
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
		name = dir // tomorrow's run will read other files of it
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

// looksTemporary recognises the random names of mkstemp and its kin.
func looksTemporary(name string) bool {
	base := strings.TrimPrefix(path.Base(name), ".")
	return strings.HasSuffix(base, ".tmp") || strings.HasPrefix(base, "tmp") && len(base) >= len("tmpXXXXXX")
}
