// Package learn turns what a trusted command was seen to need into a profile.
package learn

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/report"
)

const (
	// maxPaths bounds memory. Past that many, a path is noted by its directory.
	maxPaths = 200_000
	maxGaps  = 20
)

// Findings are what a command needed beyond its grant.
type Findings struct {
	site *advice.Site
	env  []string

	session string
	given   []esauth.Granted
	tempDir string

	paths     map[string]policy.Access
	looked    map[string]bool // directories that were only stat'ed or entered
	made      map[string]bool // names created where no grant should be
	files     map[string]policy.Access
	programs  map[grant.Facet]string // to the file that was started
	others    map[grant.Facet]bool
	hardlinks policy.Hardlinks
	gaps      []string

	programNames map[string]bool // of the programs that were denied anything, or were started
	safer        Given           // the settings that replace grants which would be too risky
}

// New returns empty findings for a command with this environment.
func New(env []string) *Findings {
	return &Findings{
		env: env, programNames: map[string]bool{}, looked: map[string]bool{}, made: map[string]bool{},
		paths: map[string]policy.Access{}, files: map[string]policy.Access{},
		programs: map[grant.Facet]string{}, others: map[grant.Facet]bool{},
	}
}

// Add takes each record of the run, in turn.
func (f *Findings) Add(r esauth.Record) {
	if f.session == "" {
		f.session, f.given, f.site = r.Session, r.Grant, advice.NewSite(r, f.env)
		f.site.IsTrusted = true
		for _, g := range r.Grant {
			if g.Origin == policy.OriginTemp {
				f.tempDir = strings.TrimPrefix(g.Spec, policy.WriteAccess.Spec(""))
			}
		}
	}
	o := r.Observation
	if r.Policy.DeniedBy != f.session || o.Routine {
		return
	}
	file := o.Resource.CanonicalPath.Value
	f.noteProgram(r.Process.Executable, advice.ProgramOf(r.Process))
	if o.Operation == esauth.Execute && len(o.Argv) > 0 {
		f.noteProgram(file, o.Argv[0])
	}
	if r.Policy.Guard != (esauth.Guard{}) {
		f.addGap(string(o.Operation), file, "a guard refuses it: "+r.Policy.Guard.String())
		return
	}
	if strings.HasPrefix(o.Call, "mkdir") && o.Resource.Exists.Value {
		f.looked[file] = true // mkdir -p tries each ancestor directory, and needs only to be told that it exists
		return
	}
	if changesEntry(o) && !slices.Contains(r.Policy.Flags, advice.HardlinksFlag) {
		f.addEntry(o.Resource)
		f.addEntry(o.Destination)
		return
	}
	if r.Policy.Flags == nil && !f.looksAtAncestor(o) {
		f.addGap(string(o.Operation), cmp.Or(file, o.Target, o.Call), r.Policy.Reason)
	}
	for _, flag := range advice.FlagsOf(r.Policy.Flags) {
		facets, _ := grant.ParseSpec(flag.Value)
		for _, facet := range facets {
			f.addFacet(facet, o)
		}
		if flag.Name == advice.HardlinksFlag {
			f.hardlinks = policy.Looser(f.hardlinks, policy.Hardlinks(flag.Value))
		}
	}
}

func (f *Findings) noteProgram(file, name string) {
	if !f.programNames[name] && len(f.programNames) < maxPaths {
		f.programNames[name] = true
		f.site.NoteProgram(file)
	}
}

// changesEntry reports whether an operation adds or removes a name. A create on a directory (O_TMPFILE) adds none.
func changesEntry(o esauth.Observation) bool {
	return o.Operation == esauth.Delete || o.Operation == esauth.Rename || o.Operation == esauth.Link ||
		o.Operation == esauth.Create && o.Resource.FileType.Value != "directory"
}

// looksAtAncestor reports whether an operation only looked at the home directory or at one of its ancestors. Granting
// anything beneath allows that much.
func (f *Findings) looksAtAncestor(o esauth.Observation) bool {
	return advice.IsLook(o.Operation) && f.site.IsTooWide(o.Resource.CanonicalPath.Value)
}

func (f *Findings) addFacet(facet grant.Facet, o esauth.Observation) {
	switch facet.Kind() {
	case grant.Exec:
		f.programs[facet] = o.Resource.CanonicalPath.Value
	case grant.FS:
		access := policy.AccessOf(facet)
		onlyLooked := advice.IsLook(o.Operation)
		if st, err := resolve.Lstat(facet.Path()); err == nil && onlyLooked && st.Is(unix.S_IFDIR) {
			f.looked[facet.Path()] = true
			return
		}
		f.addPath(facet.Path(), access)
		if !onlyLooked && len(f.files) < maxPaths {
			f.files[facet.Path()] = max(f.files[facet.Path()], access)
		}
	default:
		f.others[f.site.Steady(facet)] = true
	}
}

// addEntry notes that a name was added to a directory, or removed from it.
func (f *Findings) addEntry(r esauth.Resource) {
	name, dir := r.CanonicalPath.Value, r.ParentPath.Value
	switch {
	case name == "":
	case f.site.IsTooWide(dir) || f.site.IsUserBase(dir) || advice.IsTemporaryDir(dir):
		// The first name beneath dir is the tool's own, and will do.
		first, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(name, dir), "/"), "/")
		f.made[path.Join(dir, first)] = true
	default:
		f.addPath(dir, policy.WriteAccess)
	}
}

func (f *Findings) addPath(name string, access policy.Access) {
	if len(f.paths) >= maxPaths && !f.site.IsBroad(path.Dir(name)) {
		name = path.Dir(name)
	}
	f.paths[name] = max(f.paths[name], access)
}

func (f *Findings) addGap(operation, target, reason string) {
	gap := report.Escape(operation + " " + target + ": " + reason)
	if len(f.gaps) < maxGaps && !slices.Contains(f.gaps, gap) {
		f.gaps = append(f.gaps, gap)
	}
}
