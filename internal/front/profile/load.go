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
	"github.com/contain/contain/internal/lib/settings"
)

// Setting is the run that profiles are loaded for.
type Setting struct {
	// Dir is where relative paths start, and Project is where the command does.
	Dir, Project string
	// Grant is what the run has apart from these profiles.
	Grant grant.Grant
	// Parent is the command's own grant if the profiles are for its children, or else empty.
	Parent grant.Grant
	// CanRedirect says that the run can have private directories and seeds, and OnTerminal that one of its streams is a terminal.
	CanRedirect, OnTerminal bool
	// IsProject says that the run has -P, and HasHosts that it has a domain or a secret apart from these profiles.
	IsProject, HasHosts bool
	// Env is the variables that the user gives the command.
	Env []string
	// InSession says that the run is inside another, so that what cannot be had is left out.
	InSession bool
}

// Profile is the facets of one profile, without those that it includes.
type Profile struct {
	Name  string
	Grant grant.Grant
}

// Set is what some profiles come to on this host.
type Set struct {
	Profiles []Profile
	// Guards has an entry for each profile that has any.
	Guards []Guards
	// Settings has an entry for each profile that has any.
	Settings []Settings
	// Of two values for one name in Env, the later is meant.
	Env []Variable
	// Hardlinks is the loosest setting of any profile, or empty.
	Hardlinks policy.Hardlinks
	Probes    []Probe
	Warnings  []string

	host        *host
	directories []item        // those still to be made
	made        []grant.Facet // of every create key
	links       []link
	firstCopies []Seed   // of one file each
	secrets     []string // the variables with a secret's name that would be passed, set or not
}

// Load reads profiles and their includes, and changes nothing on disk.
func Load(references []Reference, setting Setting) (*Set, error) {
	sources, err := gather(references, setting.Dir)
	if err != nil {
		return nil, err
	}
	set := &Set{host: newHost(setting)}
	set.host.placeCacheInSession(sources)
	set.host.HasHosts = setting.HasHosts || slices.ContainsFunc(sources, (*Source).reachesHosts)
	// What can be written must be known first: nothing found there is believed.
	for _, source := range sources {
		source.relabel()
		d, h := source.document, set.host
		known := len(h.writable)
		h.Dir = cmp.Or(source.dir, setting.Dir)
		for _, entry := range slices.Concat(d.grants, d.optional, d.create) {
			h.noteWritable(entry.text)
		}
		if source.File != "" {
			h.projects = append(h.projects, h.writable[known:]...)
		}
	}
	for _, source := range sources {
		set.host.Dir = cmp.Or(source.dir, setting.Dir)
		if err := set.add(source); err != nil {
			return nil, err
		}
	}
	set.Warnings = append(set.Warnings, set.host.warnings...)
	return set, nil
}

// absence is what to do about a path that does not exist.
type absence int

const (
	refuseAbsent absence = iota
	skipAbsent
	createAbsent
)

func (s *Set) add(source *Source) error {
	d := source.document
	var all []grant.Facet
	for ifAbsent, list := range [][]item{refuseAbsent: d.grants, skipAbsent: d.optional, createAbsent: d.create} {
		for _, entry := range list {
			facets, err := s.facetsOf(entry, absence(ifAbsent))
			if err != nil {
				return entry.fault(err)
			}
			if all = append(all, facets...); absence(ifAbsent) == createAbsent {
				s.made = append(s.made, facets...)
			}
		}
	}
	for _, entry := range d.env {
		if err := s.addVariable(entry.text, source.Name); err != nil {
			return entry.fault(err)
		}
	}
	// After the variables, which decide what is copied.
	for _, entry := range d.settings {
		facets, err := s.plainSettings(entry)
		if err != nil {
			return entry.fault(err)
		}
		all = append(all, facets...)
	}
	for _, entry := range d.symlinks {
		if err := s.addLink(entry); err != nil {
			return entry.fault(err)
		}
	}
	s.Hardlinks = policy.Looser(s.Hardlinks, d.hardlinks)
	if source.File != "" && touches(source.File, slices.Concat(s.host.writable, writablePaths(s.host.Parent.Facets()))) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("the profile %s lies where the command can rewrite it", source.File))
	}
	if lacking := s.host.beyondParent(all); lacking != "" {
		s.Warnings = append(s.Warnings, fmt.Sprintf("children get no more than the command has, and it lacks %s; add -p %s", lacking, source.Name))
	}
	s.Profiles = append(s.Profiles, Profile{Name: source.Name, Grant: grant.New(all...)})
	return cmp.Or(s.addGuards(source), s.addSettings(source), s.addProbes(source))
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

// plainSettings grants reading the settings files that hold no secret, and warns of the others.
func (s *Set) plainSettings(entry item) ([]grant.Facet, error) {
	entry.text = policy.ReadAccess.Spec(entry.text)
	facets, err := s.facetsOf(entry, skipAbsent)
	return slices.DeleteFunc(facets, func(facet grant.Facet) bool {
		text := s.host.readSettings(facet.Path())
		line := settings.FirstSecret(text)
		if strings.HasSuffix(facet.Path(), ".xml") {
			_, line, _ = settings.CarryXML(text)
		}
		if line != 0 && !slices.Contains(s.host.copied, facet.Path()) && !s.host.Grant.Covers(grant.New(facet)) {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the settings in %s do not apply, since line %d may hold a secret; "+
				"keep secrets in another file or in a variable", facet.Path(), line))
		}
		return line != 0 || text == ""
	}), err
}

func (s *Set) admitPath(facet grant.Facet, entry item, ifAbsent absence) (bool, error) {
	o, err := resolve.Find(facet.Path())
	if err == nil {
		defer o.Close()
		if link := s.host.plantedLink(o); link != "" {
			err := fmt.Errorf("%s is not granted: a contained program could have made the symlink %s, which leads to %s", facet, link, o.Path)
			if ifAbsent != skipAbsent {
				return false, fmt.Errorf("%w; remove the symlink, or name its target", err)
			}
			s.Warnings = append(s.Warnings, entry.fault(err).Error())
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
	case ifAbsent == createAbsent && errors.Is(err, syscall.ENOENT):
		entry.text = facet.Path()
		s.directories = append(s.directories, entry)
	case errors.Is(err, syscall.ENOENT) && s.host.InSession:
		s.Warnings = append(s.Warnings, fmt.Sprintf("dropped, as it does not exist or the parent session lacks it: %s", facet))
		return false, nil
	case errors.Is(err, syscall.ENOENT):
		return false, fmt.Errorf("cannot grant %q: the path does not exist; if that is expected, list it under optional or create", facet)
	default:
		return false, &policy.PathError{Spec: facet.String(), Err: err}
	}
	return true, nil
}
