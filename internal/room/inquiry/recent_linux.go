package inquiry

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

const (
	maxRecent     = 128
	maxRecentName = 512
)

// history has the latest denials of a command and of its programs. They share it, since an agent's hook is one of the
// programs.
type history struct {
	mu      sync.Mutex   // no other lock is taken under it
	entries []remembered // the latest last
}

type remembered struct {
	Told
	// These fields are for recognising a probe, which is done only when a session asks.
	op         esauth.Operation
	call, path string
	process    esauth.Process
}

func (h *history) remember(d esauth.Denial, caller esauth.Describer) {
	s, e := d.Session, d.Event
	isBlind := !s.IsLive && d.IsHidden()
	switch {
	case !isBlind && d.IsRoutine:
		return
	// An exec, and a path that is located elsewhere, are denied here only if the file exists.
	case isBlind && (e.Routine || d.Op == esauth.Execute || s.Policy.Locate(e.Object.Path, "") != e.Object.Path):
		return
	}
	told := tell(d)
	if isBlind && d.IsProbeByName(told.Name, told.Verb == "change") {
		return
	}
	entry := remembered{Told: told, op: esauth.Read, call: e.Call, path: told.Name}
	if !isBlind {
		entry.op, entry.process = d.Op, caller.Describe()
		if e.Object != nil && len(e.Object.Path) <= maxRecentName {
			entry.path = e.Object.Path
		}
	}
	isRepeated := func(old remembered) bool { return old.Name == told.Name && old.Verb == told.Verb }
	h.mu.Lock()
	defer h.mu.Unlock()
	h.entries = slices.DeleteFunc(h.entries, isRepeated)
	h.entries = append(h.entries[max(0, len(h.entries)+1-maxRecent):], entry)
}

// since returns the denials from a time on, oldest first. It leaves out the probes, if isProbe is not nil.
func (h *history) since(first time.Time, isProbe func(esauth.Record) bool) (told []Told) {
	h.mu.Lock()
	entries := slices.Clone(h.entries)
	h.mu.Unlock()
	for _, entry := range entries {
		record := esauth.Record{Process: entry.process, Policy: esauth.Policy{Decision: esauth.Deny}}
		record.Observation = esauth.Observation{Operation: entry.op, Call: entry.call}
		if entry.op != esauth.Unknown {
			record.Observation.Resource.CanonicalPath.Value, record.Observation.Target = entry.path, entry.path
		}
		if !entry.Time.Before(first) && (isProbe == nil || !isProbe(record)) {
			told = append(told, entry.Told)
		}
	}
	return told
}

func tell(d esauth.Denial) Told {
	p, o := d.Session.Policy, d.Event.Object
	t := Told{Time: time.Now(), Verb: verbOf(d.Op), Reason: d.Reason, Rule: d.Rule.Kind, IsHidden: d.IsHidden()}
	isMove := d.Op == esauth.Rename || d.Op == esauth.Link
	if isMove && p.CanWrite(resolve.Dir(o.Path)) && d.Rule.Kind == "" {
		o = d.Event.Second
	}
	if o != nil {
		t.Name = cmp.Or(p.Name(o.Normalized()), o.Requested)
	} else {
		t.Name = cmp.Or(d.Target(), d.Event.Call)
	}
	switch {
	case len(t.Name) > maxRecentName:
		t.Name, t.Reason = t.Name[:maxRecentName]+"…", esauth.OutsideGrant
	case !t.IsHidden:
		t.Flags = d.VisibleFlags()
	case o.Owner == resolve.ForeignProcess:
		t.Reason = esauth.OutsideGrant
	default:
		t.Reason, t.Exists = esauth.OutsideGrant, d.Session.IsLive && o.Exists()
		t.Flags = flagsForHidden(d, t)
	}
	return t
}

// flagsForHidden goes only by what the session is told, so that the flags show nothing more of the file.
func flagsForHidden(d esauth.Denial, t Told) []string {
	changesInPlace := t.Exists && (d.Op == esauth.Write || d.Op == esauth.MetadataWrite)
	switch {
	case d.Lift != nil:
		flag := d.Lift(t.Name)
		return []string{flag.Name, flag.Value}
	case d.Rule.Kind != "":
		return nil // no flag lifts this veto
	case t.Verb == "change" && !changesInPlace:
		return d.FlagsToGrant(policy.WriteAccess, resolve.Dir(t.Name))
	case t.Verb == "change", t.Verb == "connect":
		return d.FlagsToGrant(policy.WriteAccess, t.Name)
	}
	return d.FlagsToGrant(policy.ReadAccess, t.Name)
}

func verbOf(op esauth.Operation) string {
	switch {
	case op.IsRead():
		return "read"
	case op == esauth.Execute:
		return "run"
	case op == esauth.Connect, op == esauth.Listen, op == esauth.Signal:
		return string(op)
	case op == esauth.PTY, op == esauth.Unknown:
		return "use"
	}
	return "change"
}
