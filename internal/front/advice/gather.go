package advice

import (
	"cmp"
	"hash/maphash"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/profile"
)

const (
	// maxKept denials of each tier are kept, the latest first. The rest are only counted.
	maxKept = 1000
	// maxDistinct operations are told apart; past it each counts as new.
	maxDistinct = 100_000
)

// tier ranks a denial by what it takes to fix the run.
type tier uint8

const (
	// urgent denials are of hosts, writes, programs and guards.
	urgent tier = iota
	// sensitive denials are reads of a credential.
	sensitive
	// passable denials are other reads, and calls that cannot be granted. Programs often do without them.
	passable
	probe
	tiers
)

// denial is what the report keeps of a record.
type denial struct {
	operation esauth.Operation
	call      string
	// The paths are canonical. requested is the program's spelling, if a symlink makes that another name.
	path, requested, destination string
	parent                       string
	isDir                        bool
	// target names what is not a file. For an exec it is the program's name.
	target  string
	process esauth.Process
	time    time.Time

	flags     []Flag
	reason    string
	guard     esauth.Guard
	isBlocked bool
	isFromLog bool // of macOS
	tier      tier
}

// Report gathers the denials of one session.
type Report struct {
	env []string

	mu         sync.Mutex
	start, end esauth.Record
	site       func() *Site
	sessions   map[string]bool // whose denials the user's flags can lift
	seed       maphash.Seed
	seen       map[uint64]bool
	kept       [tiers]map[uint64]*denial
	dropped    [tiers]int

	unreachedByChildren []esauth.Unreached
}

// New returns an empty report. It takes the command's environment, if that is known.
func New(env []string) *Report {
	r := &Report{env: env, sessions: map[string]bool{}, seed: maphash.MakeSeed(), seen: map[uint64]bool{}}
	r.site = sync.OnceValue(func() *Site { return NewSite(r.start, r.env) })
	return r
}

// Add takes any record of the session or of its descendants. The first is its start record.
func (r *Report) Add(record esauth.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch o := record.Observation; {
	case record.Type == esauth.StartRecord && len(r.sessions) == 0:
		r.start, r.sessions[record.Session] = record, true
	case record.Type == esauth.StartRecord && record.Children && r.sessions[record.Parent]:
		r.sessions[record.Session] = true
	case record.Type == esauth.EndRecord && record.Session == r.start.Session:
		r.end = record
	case record.Type == esauth.EndRecord && r.sessions[record.Session]:
		r.unreachedByChildren = append(r.unreachedByChildren, record.Unreached...)
		// A denial by a child session's own grant is for that session's launcher to report.
	case r.sessions[record.Policy.DeniedBy] && (!o.Routine || o.MayMatter):
		d := denialOf(record)
		d.tier = r.tierOf(d, o.Routine)
		r.keep(d)
	}
}

func denialOf(record esauth.Record) *denial {
	o, p := record.Observation, record.Policy
	resource := o.Resource
	d := &denial{
		operation: o.Operation, call: o.Call, target: o.Target, process: record.Process, time: record.Time,
		path: resource.CanonicalPath.Value, destination: o.Destination.CanonicalPath.Value,
		parent: cmp.Or(o.Destination.ParentPath.Value, resource.ParentPath.Value),
		isDir:  resource.FileType.Value == "directory", flags: FlagsOf(p.Flags), reason: p.Reason, guard: p.Guard,
		isBlocked: record.Enforcement.Outcome == esauth.Blocked, isFromLog: record.Enforcement.By == esauth.BySystemLog,
	}
	isLinked := resource.Symlinks.Value != "none"
	if o.Operation == esauth.Execute && len(o.Argv) > 0 {
		d.target = o.Argv[0]
		if !isLinked && path.Base(d.path) != path.Base(d.target) {
			d.requested = d.path
		}
	} else if isLinked && resource.NormalizedPath.Value != d.path {
		d.requested = resource.RequestedPath.Value
	}
	return d
}

func (r *Report) tierOf(d *denial, isRoutine bool) tier {
	switch kind := kindOf(d.operation); {
	case isRoutine:
		return probe
	case d.isGuarded() || kind != profile.ReadProbe && kind != profile.CallProbe:
		return urgent
	case r.site().isInStore(d.path):
		return sensitive
	}
	return passable
}

// object is the path that the flags are most likely for.
func (d *denial) object() string { return cmp.Or(d.destination, d.path) }

func (d *denial) isGuarded() bool { return d.guard != (esauth.Guard{}) }

// IsLook reports whether an operation only finds a file, and neither reads nor changes it.
func IsLook(op esauth.Operation) bool { return op == esauth.MetadataRead || op == esauth.Open }

func (r *Report) keep(d *denial) {
	target := cmp.Or(d.target, d.path, d.call)
	identity := []string{string(d.operation), target, d.destination, quote(d.flags...), d.reason}
	if !d.isBlocked {
		identity = append(identity, "not enforced")
	}
	key := maphash.String(r.seed, strings.Join(identity, "\x00"))
	if r.kept[d.tier] == nil {
		r.kept[d.tier] = map[uint64]*denial{}
	}
	kept := r.kept[d.tier]
	if kept[key] == nil && r.seen[key] && r.dropped[d.tier] > 0 {
		r.dropped[d.tier]--
	}
	kept[key] = d
	if len(r.seen) < maxDistinct {
		r.seen[key] = true
	}
	if len(kept) == 2*maxKept {
		byTime := func(a, b uint64) int { return kept[a].time.Compare(kept[b].time) }
		for _, key := range slices.SortedFunc(maps.Keys(kept), byTime)[:maxKept] {
			delete(kept, key)
		}
		r.dropped[d.tier] += maxKept
	}
}

// denials returns copies of the denials that were kept, the latest first.
func (r *Report) denials() (all []*denial) {
	for _, kept := range r.kept {
		for _, d := range kept {
			copied := *d
			copied.flags = slices.Clone(d.flags)
			all = append(all, &copied)
		}
	}
	slices.SortFunc(all, func(a, b *denial) int {
		byName := strings.Compare(a.path+a.target, b.path+b.target)
		return cmp.Or(b.time.Compare(a.time), byName, cmp.Compare(a.operation, b.operation))
	})
	return all
}

// withoutLooks drops each stat that another denial explains: programs often stat a file and its ancestors before use.
func withoutLooks(denials []*denial) []*denial {
	used := map[string]bool{}
	for _, d := range denials {
		if d.tier == probe {
			continue
		}
		if !IsLook(d.operation) {
			used[d.path] = true
		}
		for dir := d.path; dir != "" && dir != "/" && d.flags != nil; {
			dir = resolve.Dir(dir)
			used[dir] = true
		}
	}
	return slices.DeleteFunc(denials, func(d *denial) bool { return IsLook(d.operation) && used[d.path] })
}

// rank sorts remedies that come the latest first. Within a tier, each process's last denial comes before its others.
func rank(all []*remedy) {
	place, seen := map[*remedy]int{}, map[int]int{} // 0 for a process's last denial, and 1 for its others
	for _, r := range all {
		place[r] = seen[r.process.PID]
		seen[r.process.PID] = 1
	}
	slices.SortStableFunc(all, func(a, b *remedy) int {
		// All reads rank together, or a look at a key that was passed over would come before the read that failed.
		byKind := cmp.Compare(min(a.tier, sensitive), min(b.tier, sensitive))
		return cmp.Or(byKind, cmp.Compare(place[a], place[b]), cmp.Compare(a.tier, b.tier))
	})
}
