package profile

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
)

// ProbeKind is the sort of operation that a probe stands for.
type ProbeKind string

// The kinds of probe.
const (
	ReadProbe    ProbeKind = "read"
	WriteProbe   ProbeKind = "write"
	ConnectProbe ProbeKind = "connect"
	CallProbe    ProbeKind = "call"
)

// Probe is something that a tool tries, and does as well without. It is still denied, and only the report passes over it.
type Probe struct {
	Kind ProbeKind
	// Target is a pattern for a path or a directory above it, for a host and port, or for a system call.
	Target string
	// Programs are patterns for the names of those that make it. With none, any may.
	Programs []string
}

// Matches reports whether a program's operation is this probe.
func (p Probe) Matches(kind ProbeKind, target, program string) bool {
	fits := func(pattern, name string) bool {
		isMatch, _ := path.Match(pattern, name)
		return isMatch || pattern == name
	}
	if kind != p.Kind || p.Programs != nil && !slices.ContainsFunc(p.Programs, func(pattern string) bool { return fits(pattern, program) }) {
		return false
	}
	for !fits(p.Target, target) {
		if !path.IsAbs(target) || target == "/" {
			return false
		}
		target = path.Dir(target)
	}
	return true
}

func parseProbe(text string) (p Probe, err error) {
	kind, rest, _ := strings.Cut(text, " ")
	p.Kind, p.Target = ProbeKind(kind), strings.TrimSpace(rest)
	if i := strings.LastIndex(rest, " by "); i >= 0 {
		p.Target, p.Programs = strings.TrimSpace(rest[:i]), strings.Fields(strings.ReplaceAll(rest[i+len(" by "):], ",", " "))
	}
	if !slices.Contains([]ProbeKind{ReadProbe, WriteProbe, ConnectProbe, CallProbe}, p.Kind) || p.Target == "" {
		return p, errors.New(`a probe is written "KIND TARGET" or "KIND TARGET by PROGRAM,...", and KIND is read, write, connect or call`)
	}
	return p, nil
}

func (s *Set) addProbes(source *Source) error {
	for _, entry := range source.document.probes {
		probe, err := parseProbe(entry.text)
		if err != nil {
			return entry.fault(err)
		}
		if probe.Kind == CallProbe || probe.Kind == ConnectProbe && !strings.Contains(probe.Target, "/") {
			s.Probes = append(s.Probes, probe)
			continue
		}
		paths, err := s.host.paths(probe.Target)
		if err != nil {
			return entry.fault(err)
		}
		for _, probe.Target = range paths {
			s.Probes = append(s.Probes, probe)
		}
	}
	return nil
}

// Resolved follows the symlinks in a probe's path, as a record does. It is left until there is a denial to match.
func (p Probe) Resolved() Probe {
	if path.IsAbs(p.Target) && !strings.HasPrefix(p.Target, "/proc/") {
		p.Target = resolve.Canonical(p.Target)
	}
	return p
}

// systemProbes are those of common libraries and runtimes.
var systemProbes = []string{
	"write /tmp/hsperfdata_*", "read /tmp/hsperfdata_*", // Java's counters
	"write /var/cache/fontconfig", "write /usr/share/fonts", "write /usr/local/share/fonts",
	"read /proc/[0-9]*", "read /etc/machine-id",
	"read /proc/sys/crypto/fips_enabled", "read /proc/sys/kernel/random/boot_id", "read /proc/sys/kernel/cap_last_cap",
	"read /sys/devices/system/node", "read /sys/kernel/mm/hugepages", "read /etc/selinux", "read /sys/fs/selinux",
	"connect registry.npmjs.org by npm?test*,npm?run*,npm?start*", // a check for a newer npm
	"call fanotify_init by node,bun,java,chrom*",
}

// SystemProbes returns the probes that every run knows.
func SystemProbes() (probes []Probe) {
	for _, text := range systemProbes {
		probe, _ := parseProbe(text) // a test loads them as a profile
		probes = append(probes, probe)
	}
	return probes
}
