package advice

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/settings"
)

// Fit is a built-in profile that suits the programs of a run.
type Fit struct {
	Name string

	grant grant.Grant
	// replaced are the places that the tools no longer need under the profile.
	replaced []string
	probes   []profile.Probe
	// startsPrograms says that a refused program alone earns the profile. A build tool starts many programs, whereas an
	// interpreter may start none.
	startsPrograms bool
}

// replacedBy lists, from the home directory, the caches and settings that a profile gives its tools a substitute for.
var replacedBy = map[string]string{
	"c":    ".ccache .cache/ccache .config/ccache",
	"go":   "go .cache/go-build .cache/golangci-lint .cache/staticcheck .config/go Library/Caches/go-build",
	"java": ".m2 .gradle /etc/maven",
	"node": ".npm .npmrc .yarn .yarnrc .yarnrc.yml .bun .cache/yarn .cache/pnpm .cache/node .local/share/pnpm " +
		".config/pnpm /etc/npmrc",
	"python": ".pip .config/pip .cache/pip .cache/uv .cache/pypoetry .ipython .jupyter /etc/pip.conf",
	"ruby":   ".bundle .gem .cache/gem",
	"rust":   ".cargo .rustup",
	"git":    ".git-credentials",
}

// interpreters are the commands that choose a toolchain, and that often start no program at all.
var interpreters = settings.Pattern(`^(python[\d.]*|node|bun|ruby|java)$`)

// Fits returns the profiles that the run lacks for these programs and for its command. It tries each on this host.
func (s *Site) Fits(programs []string) (fits []*Fit) {
	if s.Dir == "" || s.isInSession() {
		return nil
	}
	for _, program := range s.withCommand(programs) {
		name := profileFor(program)
		if name == "" || s.hasProfile(name) || s.listsPrograms() && name != "git" {
			continue
		}
		i := slices.IndexFunc(fits, func(f *Fit) bool { return f.Name == name })
		if i < 0 {
			i, fits = len(fits), append(fits, s.try(name))
		}
		fits[i].startsPrograms = fits[i].startsPrograms || !interpreters().MatchString(filepath.Base(program))
	}
	return fits
}

// listsPrograms reports whether the user has listed the programs, and so wants no profile that allows them all.
func (s *Site) listsPrograms() bool {
	return slices.ContainsFunc(s.start.Grant, func(g esauth.Granted) bool {
		return g.Origin == policy.OriginGrant && strings.HasPrefix(g.Spec, "exec:") && g.Spec != "exec:full"
	})
}

func (s *Site) withCommand(programs []string) []string {
	return slices.Concat(s.command[:min(1, len(s.command))], s.command.scriptWords(), programs)
}

func profileFor(program string) string {
	if filepath.Base(program) == "git" {
		return "git"
	}
	return project.ToolchainOf(program)
}

// try returns a Fit that covers nothing if the profile cannot be loaded.
func (s *Site) try(name string) *Fit {
	fit := &Fit{Name: name}
	setting := profile.Run{Dir: s.Dir, Project: s.Dir, Grant: s.Grant, CanRedirect: s.CanRedirect()}
	set, err := profile.Load([]profile.Reference{{Name: name, IsBuiltin: true}}, setting)
	if err != nil {
		return fit
	}
	var facets []grant.Facet
	for _, p := range set.Profiles {
		for _, facet := range p.Grant.Facets() {
			if facet.Kind() == grant.FS {
				facet = Flag{GrantFlag, policy.AccessOf(facet).Spec(resolve.Canonical(facet.Path()))}.Facet()
			}
			facets = append(facets, facet)
		}
		for place := range strings.FieldsSeq(replacedBy[p.Name]) {
			if !filepath.IsAbs(place) {
				place = s.Home + "/" + place
			}
			fit.replaced = append(fit.replaced, resolve.Canonical(place))
		}
	}
	for _, settings := range set.Settings {
		for _, dir := range settings.Private {
			fit.replaced = append(fit.replaced, resolve.Canonical(dir))
		}
	}
	fit.grant, fit.probes = grant.New(facets...), resolved(set.Probes)
	return fit
}

// Covers reports whether an operation on the object, if it has one, would not need the facet under this profile.
func (f *Fit) Covers(facet grant.Facet, object string) bool {
	isReplaced := f.Replaces(object) && facet.Kind() != grant.Exec
	return isReplaced || facet != grant.Facet{} && f.grant.Covers(grant.New(facet))
}

// Replaces reports whether the profile gives its tools a substitute for a path.
func (f *Fit) Replaces(path string) bool {
	return slices.ContainsFunc(f.replaced, func(place string) bool {
		isBase := isAmong(filepath.Base(path), ".cache .config .local") // a tool first makes these, if they are absent
		return resolve.Within(path, place) || isBase && resolve.Within(place, path)
	})
}

// IsEarnedBy reports whether the need for a facet is reason enough to add the profile.
func (f *Fit) IsEarnedBy(facet grant.Facet, object string) bool {
	return f.Covers(facet, object) && (facet.Kind() != grant.Exec || f.startsPrograms)
}
