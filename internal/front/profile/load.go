package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/lib/settings"
	"github.com/contain/contain/internal/room/guard"
)

// Run describes the run that profiles are loaded for.
type Run struct {
	// Dir is where relative paths start, and Project is where the command starts.
	Dir, Project string
	// Grant is what the run has apart from these profiles.
	Grant grant.Grant
	// Parent is the command's own grant if the profiles are for its children, or else empty.
	Parent grant.Grant
	// CanRedirect says that the run can have private directories and seeds, OnTerminal that a stream is a terminal.
	CanRedirect, OnTerminal bool
	// IsProject says that the run has -P, and HasHosts that it has a domain or a secret apart from these profiles.
	IsProject, HasHosts bool
	// Env is the variables that the user gives the command.
	Env environ.List
	// InSession says that the run is inside another, so that what cannot be had is left out.
	InSession bool
	// Contain is the file that an agent's hooks run. With none, an agent gets no hooks.
	Contain string
}

// Profile is the facets of one profile, without those that it includes.
type Profile struct {
	Name  string
	Grant grant.Grant
}

// Set is what some profiles come to on this host.
type Set struct {
	Profiles []Profile
	// Guards and Settings have an entry for each profile that has any.
	Guards   []Guards
	Settings []Settings
	// Of two values for one name in Env, the later is meant.
	Env []Variable
	// Hardlinks is the loosest setting of any profile, or empty.
	Hardlinks policy.Hardlinks
	Probes    []Probe
	Warnings  []option.Message

	host        *host
	directories []item        // the granted directories that do not exist yet
	made        []grant.Facet // the facets of every create key
	links       []link
	firstCopies []Seed   // of one file each
	secrets     []string // the variables with a secret's name that would be passed, set or not
}

// Load reads profiles and their includes, and changes nothing on disk.
func Load(references []Reference, run Run) (*Set, error) {
	sources, err := gather(references, run.Dir)
	if err != nil {
		return nil, err
	}
	set := &Set{host: newHost(run)}
	set.host.placeCacheInSession(sources)
	set.host.HasHosts = run.HasHosts || slices.ContainsFunc(sources, (*Source).reachesHosts)
	// The writable paths must be known first, since nothing found in them is trusted.
	for _, source := range sources {
		source.relabel()
		d, h := source.document, set.host
		known := len(h.writable)
		h.Dir = cmp.Or(source.dir, run.Dir)
		for _, entry := range slices.Concat(d.grants, d.optional, d.create) {
			h.noteWritable(entry.text)
		}
		if source.File != "" {
			h.projects = append(h.projects, h.writable[known:]...)
		}
	}
	for _, source := range sources {
		set.host.Dir = cmp.Or(source.dir, run.Dir)
		if err := set.add(source); err != nil {
			return nil, err
		}
	}
	set.Warnings = append(set.Warnings, set.host.warnings...)
	return set, nil
}

func (s *Set) warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, option.Sprintf(format, args...))
}

// absence is what to do about a path that does not exist.
type absence int

const (
	refuseAbsent absence = iota
	skipAbsent
	createAbsent
)

// builder collects what one profile adds to a Set.
type builder struct {
	*Set
	facets []grant.Facet
	guards guard.Lists
	own    Settings
}

// step is one of a profile's lists, and the function that takes each of its entries.
type step struct {
	entries []item
	add     func(item) error
}

// runSteps stops at the first error, to which it adds the entry's line.
func runSteps(steps ...step) error {
	for _, step := range steps {
		for _, entry := range step.entries {
			if err := step.add(entry); err != nil {
				return entry.fault(err)
			}
		}
	}
	return nil
}

func (s *Set) add(source *Source) error {
	d, h := source.document, s.host
	b := &builder{Set: s, guards: d.ownGuards, own: d.ownSettings}
	b.own.Name = source.Name
	err := runSteps(
		step{d.grants, b.facetAdder(refuseAbsent)},
		step{d.optional, b.facetAdder(skipAbsent)},
		step{d.create, b.facetAdder(createAbsent)},
		step{d.env, b.addVariable},
		step{d.settings, b.addPlainSettings}, // after the variables, which decide what is copied
		step{d.symlinks, b.addLink},
	)
	if err != nil {
		return err
	}
	if source.File != "" && touches(source.File, slices.Concat(h.writable, writablePaths(h.Parent.Facets()))) {
		s.warnf("the profile %s lies where the command can rewrite it", source.File)
	}
	if lacking := h.beyondParent(b.facets); lacking != "" {
		s.warnf("children get no more than the command has, and it lacks %s; add %s %s",
			lacking, option.Profile, source.Name)
	}
	if err := b.addGuards(source); err != nil {
		return err
	}
	s.Hardlinks = policy.Looser(s.Hardlinks, d.hardlinks)
	s.Profiles = append(s.Profiles, Profile{Name: source.Name, Grant: grant.New(b.facets...)})
	return b.addSettings(d)
}

func (b *builder) facetAdder(ifAbsent absence) func(item) error {
	return func(entry item) error {
		facets, err := b.facetsOf(entry, ifAbsent)
		b.facets = append(b.facets, facets...)
		if ifAbsent == createAbsent {
			b.made = append(b.made, facets...)
		}
		return err
	}
}

func (s *Set) facetsOf(entry item, ifAbsent absence) (kept []grant.Facet, err error) {
	specs, err := substitute(entry.text, withoutEmptyVariables(s.host.lookup))
	if err != nil {
		return nil, err
	}
	if len(specs) == 0 && ifAbsent != skipAbsent {
		return nil, fmt.Errorf("cannot grant %q: nothing on this host answers to its variable", entry.text)
	}
	for _, spec := range specs {
		facets, err := Expand(spec, s.host.Dir)
		if err != nil {
			return nil, err
		}
		for _, facet := range facets {
			keep := true
			if facet.Kind() == grant.FS {
				keep, err = s.admitPath(facet, entry, ifAbsent)
			} else if ifAbsent == createAbsent {
				err = fmt.Errorf("create takes fs specs, not %q", spec)
			}
			if err != nil {
				return nil, err
			} else if keep {
				kept = append(kept, facet)
			}
		}
	}
	return kept, nil
}

// addPlainSettings grants reading the settings files that hold no secret, and warns of the others.
func (b *builder) addPlainSettings(entry item) error {
	entry.text = policy.ReadAccess.Spec(entry.text)
	facets, err := b.facetsOf(entry, skipAbsent)
	for _, facet := range facets {
		text := b.host.readSettings(facet.Path())
		line := settings.FirstSecret(text)
		if strings.HasSuffix(facet.Path(), ".xml") {
			_, line, _ = settings.CarryXML(text)
		}
		if line == 0 && text != "" {
			b.facets = append(b.facets, facet)
		} else if line != 0 && !slices.Contains(b.host.copied, facet.Path()) && !b.host.Grant.Covers(grant.New(facet)) {
			b.warnf("the settings in %s do not apply, since line %d may hold a secret; "+
				"keep secrets in another file or in a variable", facet.Path(), line)
		}
	}
	return err
}

func (s *Set) admitPath(facet grant.Facet, entry item, ifAbsent absence) (bool, error) {
	o, err := resolve.Find(facet.Path())
	if err == nil {
		defer o.Close()
		if link := s.host.plantedLink(o); link != "" {
			const planted = "%s is not granted: a contained program could have made the symlink %s, which leads to %s"
			if ifAbsent != skipAbsent {
				return false, fmt.Errorf(planted+"; remove the symlink, or name its target", facet, link, o.Path)
			}
			s.warnf("%v", entry.faultf(planted, facet, link, o.Path))
			return false, nil
		}
		if !o.Exists() {
			err = o.Missing
		} else if ifAbsent == createAbsent && !o.IsDir() {
			err = syscall.ENOTDIR
		}
	}
	switch {
	case err == nil:
	case ifAbsent == skipAbsent:
		return false, nil
	case !errors.Is(err, syscall.ENOENT):
		return false, &policy.PathError{Spec: facet.String(), Err: err}
	case ifAbsent == createAbsent:
		entry.text = facet.Path()
		s.directories = append(s.directories, entry)
	case s.host.InSession:
		s.warnf("dropped, as it does not exist or the parent session lacks it: %s", facet)
		return false, nil
	default:
		const advice = "if that is expected, list it under optional or create"
		return false, fmt.Errorf("cannot grant %q: the path does not exist; %s", facet, advice)
	}
	return true, nil
}
