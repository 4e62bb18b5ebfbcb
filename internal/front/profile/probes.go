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

const (
	ReadProbe    ProbeKind = "read"
	WriteProbe   ProbeKind = "write"
	ConnectProbe ProbeKind = "connect"
	CallProbe    ProbeKind = "call"
)

// Probe is something that a tool tries, and does as well without. A probe is still denied, but is not reported.
type Probe struct {
	Kind ProbeKind
	// Target is a pattern for a path or a directory above it, for a host and port, or for a system call.
	Target string
	// Programs are patterns for the names of the programs that make the probe. With none, any program may.
	Programs []string
}

// Matches reports whether a program's operation is this probe.
func (p Probe) Matches(kind ProbeKind, target, program string) bool {
	fits := func(pattern, name string) bool {
		isMatch, _ := path.Match(pattern, name)
		return isMatch || pattern == name
	}
	fitsProgram := func(pattern string) bool { return fits(pattern, program) }
	if kind != p.Kind || p.Programs != nil && !slices.ContainsFunc(p.Programs, fitsProgram) {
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
		p.Target = strings.TrimSpace(rest[:i])
		p.Programs = strings.Fields(strings.ReplaceAll(rest[i+len(" by "):], ",", " "))
	}
	if !slices.Contains([]ProbeKind{ReadProbe, WriteProbe, ConnectProbe, CallProbe}, p.Kind) || p.Target == "" {
		return p, errors.New(`a probe is written "KIND TARGET" or "KIND TARGET by PROGRAM,...", ` +
			"and KIND is read, write, connect or call")
	}
	return p, nil
}

func (s *Set) addProbes(entry item) error {
	probe, err := parseProbe(entry.text)
	if err != nil {
		return err
	}
	targets := []string{probe.Target}
	if probe.Kind != CallProbe && (probe.Kind != ConnectProbe || strings.Contains(probe.Target, "/")) {
		targets, err = s.host.paths(probe.Target)
	}
	for _, probe.Target = range targets {
		s.Probes = append(s.Probes, probe)
	}
	return err
}

// Resolved follows the symlinks in a probe's path, as a record does. Callers put that off until there is a denial.
func (p Probe) Resolved() Probe {
	if path.IsAbs(p.Target) && !strings.HasPrefix(p.Target, "/proc/") {
		p.Target = resolve.Canonical(p.Target)
	}
	return p
}

// systemProbes are the probes of common libraries and runtimes.
var systemProbes = []string{
	"write /tmp/hsperfdata_*", "read /tmp/hsperfdata_*", // Java's counters
	"write /var/cache/fontconfig", "write /usr/share/fonts", "write /usr/local/share/fonts",
	"read /proc/[0-9]*", "read /etc/machine-id",
	"read /proc/sys/crypto/fips_enabled", "read /proc/sys/kernel/random/boot_id", "read /proc/sys/kernel/cap_last_cap",
	"read /sys/devices/system/node", "read /sys/kernel/mm/hugepages", "read /etc/selinux", "read /sys/fs/selinux",
	"connect registry.npmjs.org by npm?test*,npm?run*,npm?start*", // a check for a newer npm
	"call fanotify_init by node,bun,java,chrom*",
}

func SystemProbes() (probes []Probe) {
	for _, text := range systemProbes {
		probe, _ := parseProbe(text) // a test loads them as a profile
		probes = append(probes, probe)
	}
	return probes
}
