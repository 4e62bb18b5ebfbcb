package advice

import (
	"cmp"
	"path/filepath"
	"slices"
	"sync"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/profile"
)

// readers open only what they are told to, so none of their denials is a probe, unless a profile's probe names them.
const readers = "cat head tail grep sed awk gawk mawk cut wc cp less more sysctl " + shells

// Sieve tells probes from other denials.
type Sieve struct {
	command command
	probes  func() []profile.Probe
}

// NewSieve returns a sieve that knows the system's probes and the named ones.
func NewSieve(argv []string, named []profile.Probe) *Sieve {
	probes := func() []profile.Probe { return resolved(slices.Concat(profile.SystemProbes(), named)) }
	return &Sieve{command: argv, probes: sync.OnceValue(probes)}
}

func resolved(probes []profile.Probe) (all []profile.Probe) {
	for _, probe := range probes {
		all = append(all, probe.Resolved())
	}
	return all
}

func isProbe(probes []profile.Probe, op esauth.Operation, target string, by esauth.Process) bool {
	return slices.ContainsFunc(probes, func(p profile.Probe) bool {
		matches := p.Matches(kindOf(op), target, ProgramOf(by)) || p.Matches(kindOf(op), target, by.Name)
		return matches && (p.Programs != nil || !isAskedFor(op, by))
	})
}

func isAskedFor(op esauth.Operation, by esauth.Process) bool {
	return op == esauth.Read && isAmong(ProgramOf(by), readers)
}

// isOfNameService applies to every program, since a shell or cp looks up users too.
func isOfNameService(op esauth.Operation, path string) bool {
	isLookup := kindOf(op) == profile.ReadProbe || op == esauth.Connect
	return isLookup && isWithinAny(path, policy.NameServiceTrees)
}

// Mark says in a record whether it is of a probe. What the user asked for by name is never a probe.
func (s *Sieve) Mark(r *esauth.Record) {
	o := &r.Observation
	if r.Policy.Decision != esauth.Deny || o.Routine && !o.MayMatter {
		return
	}
	path, target := o.Resource.CanonicalPath.Value, cmp.Or(o.Resource.CanonicalPath.Value, o.Target, o.Call)
	isNamed := s.command.mentions(path) || o.Operation == esauth.Connect && s.command.mentions(o.Target)
	switch {
	case isNamed && o.Operation != esauth.MetadataRead:
		o.Routine, o.MayMatter = false, false
	case isOfNameService(o.Operation, path), isProbe(s.probes(), o.Operation, target, r.Process):
		o.Routine, o.MayMatter = true, false
	case isAskedFor(o.Operation, r.Process):
		o.Routine, o.MayMatter = false, false
	}
}

func kindOf(op esauth.Operation) profile.ProbeKind {
	switch op { //nolint:exhaustive // the others are never probes
	case esauth.Read, esauth.MetadataRead, esauth.Open, esauth.DirectoryEnumerate:
		return profile.ReadProbe
	case esauth.Write, esauth.MetadataWrite, esauth.Create, esauth.Delete, esauth.Rename, esauth.Link:
		return profile.WriteProbe
	case esauth.Connect:
		return profile.ConnectProbe
	case esauth.Unknown:
		return profile.CallProbe
	}
	return ""
}

// ProgramOf names a process by its executable if that is known, since a process chooses its own name.
func ProgramOf(p esauth.Process) string {
	if p.Executable != "" {
		return filepath.Base(p.Executable)
	}
	return p.Name
}
