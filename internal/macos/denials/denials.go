// Package denials reads what Seatbelt refused a session from the system's log. Without Endpoint Security there is no
// other source. The system drops and merges lines as it likes, so silence proves nothing.
package denials

import (
	"encoding/json"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/seatbelt"
	"github.com/contain/contain/session"
)

// Denial is one line of the log.
type Denial struct {
	Process           esauth.Process
	Operation, Target string
}

var format = sync.OnceValue(func() *regexp.Regexp {
	const repeats = `(?:\d+ duplicate reports? for )?`
	return regexp.MustCompile(`(?s)^` + repeats + `Sandbox: (.{1,64}?)\((\d{1,9})\) deny\(\d+\) ([a-z*-]+) ?(.*)$`)
})

// Parse reads a line of "log stream --style ndjson". Any process can write to the log, so only the kernel's count.
func Parse(line []byte, tag string) (d Denial, ok bool) {
	var entry struct {
		ProcessID       *int
		SenderImagePath string
		EventMessage    string
	}
	err := json.Unmarshal(line, &entry)
	isFromKernel := entry.ProcessID != nil && *entry.ProcessID == 0 && path.Base(entry.SenderImagePath) == "Sandbox"
	if err != nil || !isFromKernel {
		return d, false
	}
	message, isOurs := strings.CutSuffix(strings.TrimRight(entry.EventMessage, "\n"), "\n"+tag)
	found := format().FindStringSubmatch(message)
	if !isOurs || found == nil {
		return d, false
	}
	pid, _ := strconv.Atoi(found[2])
	return Denial{esauth.Process{PID: pid, Name: found[1]}, found[3], found[4]}, true
}

// operations lists Seatbelt's operations that have a path. A name comes before any shorter form of it.
var operations = [...]struct {
	prefix string
	op     esauth.Operation
}{
	{"file-read-data", esauth.Read}, {"file-map-executable", esauth.Read}, {"file-clone", esauth.Read},
	{"file-read", esauth.MetadataRead}, {"file-test-existence", esauth.MetadataRead},
	{"file-write-data", esauth.Write}, {"file-link", esauth.Write}, {"file-write-create", esauth.Create},
	{"file-write-unlink", esauth.Delete}, {"file-write", esauth.MetadataWrite}, {"process-exec", esauth.Execute},
	{"network-outbound", esauth.Connect}, {"network-bind", esauth.Create},
}

// Record has the authorizer explain a denial.
func (d Denial) Record(a *esauth.Authorizer, s *session.Session, find resolve.Finder) {
	op, e := d.event(find)
	if a.Evaluate(s, op, e).Policy.Decision != esauth.Deny {
		e.Refusal = "Seatbelt refused it, though the grant allows it"
	}
	a.Authorize(s, op, e, refused(d.Process))
}

func (d Denial) event(find resolve.Finder) (esauth.Operation, *event.Event) {
	e := &event.Event{Call: d.Operation}
	// The log has the port, and never the host.
	port, err := strconv.ParseUint(d.Target[strings.LastIndexByte(d.Target, ':')+1:], 10, 16)
	if err == nil && !path.IsAbs(d.Target) && strings.HasPrefix(d.Operation, "network-") {
		e.Endpoint = grant.Endpoint{Host: "*", Port: uint16(port)}
		if d.Operation == "network-outbound" {
			return esauth.Connect, e
		}
		return esauth.Listen, e
	}
	isFile := path.IsAbs(d.Target) && d.Target != seatbelt.ResolverSocket
	for _, known := range operations {
		if !isFile || !strings.HasPrefix(d.Operation, known.prefix) {
			continue
		}
		if e.Object = find.Describe(d.Target); e.Object == nil {
			break
		}
		switch {
		case known.op == esauth.Read && e.Object.IsDir():
			return esauth.DirectoryEnumerate, e
		case known.op == esauth.Execute:
			e.Argv = []string{d.Target}
			e.Image = &exec.Image{Program: e.Object}
		}
		return known.op, e
	}
	// Every program asks for some services that it does without.
	e.Target, e.Routine = strings.TrimSpace(d.Operation+" "+d.Target), true
	return esauth.Unknown, e
}

// refused is a caller that the kernel has answered already.
type refused esauth.Process

func (r refused) Describe() esauth.Process { return esauth.Process(r) }

func (refused) Answer(event.Verdict) esauth.Enforcement {
	return esauth.Enforcement{Outcome: esauth.Blocked, By: esauth.BySystemLog}
}
