package operation

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/session"
)

// world is a floor, mounts and a caller that go by the words in a path.
type world struct{ isDebugged bool }

func is(o *resolve.Object, word string) bool { return strings.Contains(o.Path, word) }

func (world) Enforces(use landlock.Use, o *resolve.Object) bool {
	return !is(o, "unenforced") && !is(o, "forbidden") && use&landlock.Unchecked == 0
}
func (world) Forbids(_ landlock.Use, o *resolve.Object) bool { return is(o, "forbidden") }
func (world) CannotLoad(o *resolve.Object) bool              { return is(o, "added") }
func (world) CarriesMounts(name string) bool                 { return strings.Contains(name, "carrier") }
func (world) Joins(a, b string) bool                         { return !strings.Contains(a+b, "elsewhere") }
func (world) Serves(name string) bool                        { return strings.Contains(name, "served") }
func (w world) CanRepeat() bool                              { return !w.isDebugged }

// objectOf makes an object up from the words in its name.
func objectOf(name string) resolve.Object {
	o := *resolve.Known("/"+name, resolve.Stat{Mode: unix.S_IFREG})
	o.Strays, o.ByDescriptor = is(&o, "mapped"), is(&o, "descriptor")
	if is(&o, "missing") {
		o.Missing = unix.ENOENT
	}
	if is(&o, "process") {
		o.Owner = resolve.SessionProcess
	}
	return o
}

var calls = map[string]struct {
	kind esauth.Operation
	Manner
}{
	"read":       {esauth.Read, Manner{Form: Opening}},
	"write":      {esauth.Write, Manner{Form: Opening, Flags: unix.O_WRONLY}},
	"ioctl-open": {esauth.Write, Manner{Form: Opening, Flags: unix.O_ACCMODE}},
	"create":     {esauth.Create, Manner{Form: Opening, Flags: unix.O_CREAT}},
	"list":       {esauth.DirectoryEnumerate, Manner{Form: Opening, Flags: unix.O_DIRECTORY}},
	"open-dir":   {esauth.DirectoryEnumerate, Manner{Form: Opening}},
	"open-path":  {esauth.Open, Manner{Form: Opening, Flags: PathOnly}},
	"supplied":   {esauth.Read, Manner{Form: Opening, IsSupplied: true}},
	"stat":       {esauth.MetadataRead, Manner{Form: Inspection}},
	"access":     {esauth.MetadataRead, Manner{Form: Inspection, ReadsFilesystem: true}},
	"chdir":      {esauth.Open, Manner{Form: Inspection, NeedsCaller: true}},
	"chmod":      {esauth.MetadataWrite, Manner{Form: Alteration}},
	"truncate":   {esauth.Write, Manner{Form: Truncation}},
	"mkdir":      {esauth.Create, Manner{Form: EntryChange}},
	"rename":     {esauth.Rename, Manner{Form: EntryChange}},
	"link":       {esauth.Link, Manner{Form: EntryChange}},
	"exec":       {esauth.Execute, Manner{Form: Exec}},
	"unbuilt":    {esauth.Read, Manner{}},
}

// how takes a call and its files, and then any circumstances after a semicolon.
func how(t *testing.T, text string) (Way, Obstacle) {
	text, circumstances, _ := strings.Cut(text, ";")
	has := func(word string) bool { return strings.Contains(circumstances, word) }
	words := strings.Fields(text)
	call, isKnown := calls[words[0]]
	require.True(t, isKnown)
	p := &policy.Policy{Performs: policy.Performs{Changes: has("performs changes"), Reads: has("performs reads")}}
	op := &Op{Session: &session.Session{Policy: p}, Kind: call.kind, Manner: call.Manner, Object: objectOf(words[1])}
	op.Event.Object = &op.Object
	if op.Form == Exec {
		op.Event.Image = &exec.Image{Program: &op.Object}
		for _, name := range words[2:] {
			op.Event.Image.Loaded = append(op.Event.Image.Loaded, new(objectOf(name)))
		}
	} else if len(words) > 2 {
		op.Event.Second = new(objectOf(words[2]))
	}
	w := world{isDebugged: has("debugged")}
	means := Means{Floor: w, Caller: w}
	if has("mounted") {
		means.Mounts = w
	}
	return How(op, means)
}

func TestHowAnAllowedOperationRuns(t *testing.T) {
	for want, texts := range map[Way][]string{
		Kernel: {
			"read plain", "write plain", "create plain", "list plain", "open-dir plain", "truncate plain",
			"mkdir plain", "rename plain plain", "link plain plain", "exec plain plain", "exec unenforced",
			"rename carrier elsewhere", "stat plain", "stat unenforced", "stat forbidden", "chdir plain",
			"open-path unenforced", "access served", "stat served; mounted", "access plain; mounted",
			"rename plain plain; mounted", "mkdir elsewhere; mounted", "link carrier plain; mounted",
			"list plain; performs reads", "chdir plain; debugged", "exec plain; debugged",
		},
		Perform: {
			"read unenforced", "write unenforced", "list unenforced", "truncate unenforced", "mkdir unenforced",
			"rename plain unenforced", "rename unenforced plain", "ioctl-open plain", "chmod plain", "chmod forbidden",
			"supplied plain", "supplied forbidden", "read mapped", "write mapped", "mkdir mapped", "stat mapped",
			"link plain mapped", "chdir mapped-missing", "open-path mapped-missing; debugged", "stat mapped; debugged",
			"access served; mounted", "rename plain elsewhere; mounted", "link descriptor plain; mounted",
			"open-dir plain; performs reads", "create plain; performs changes",
		},
		Repeat: {"chdir mapped", "open-path mapped", "exec mapped", "exec mapped plain", "exec plain mapped plain"},
	} {
		for _, text := range texts {
			way, obstacle := how(t, text)
			assert.Equal(t, want, way, text)
			assert.Zero(t, obstacle, text)
		}
	}
}

func TestWhatNobodyMayRun(t *testing.T) {
	for text, want := range map[string]Obstacle{
		"read forbidden":                      leftOutOfFloor,
		"write mapped-forbidden":              leftOutOfFloor,
		"truncate forbidden":                  leftOutOfFloor,
		"mkdir forbidden":                     leftOutOfFloor,
		"rename forbidden plain":              leftOutOfFloor,
		"rename unenforced forbidden":         leftOutOfFloor,
		"rename elsewhere forbidden; mounted": leftOutOfFloor,
		"rename carrier plain; mounted":       mountBeneath,
		"rename plain carrier; mounted":       mountBeneath,
		"read mapped-process":                 linkIntoProc,
		"chdir mapped; debugged":              underDebugger,
		"open-path mapped; debugged":          underDebugger,
		"exec mapped; debugged":               underDebugger,
		"exec plain mapped":                   mappedLoader,
		"exec added":                          addedProgram,
		"exec plain added plain":              addedProgram,
		"unbuilt plain":                       {"no facet grants this call", unix.EPERM},
	} {
		way, obstacle := how(t, text)
		assert.Equal(t, Never, way, text)
		assert.Equal(t, want, obstacle, text)
	}
}

// Whatever the circumstances, the kernel is never left a call on a file that it would not find, or not confine.
func TestKernelIsLeftOnlyWhatItFindsAndConfines(t *testing.T) {
	for name, call := range calls {
		isMetadata := call.Form == Inspection || call.kind == esauth.Open
		for _, file := range []string{"mapped", "unenforced", "forbidden"} {
			for _, circumstances := range []string{"", "mounted", "debugged", "performs reads, performs changes"} {
				text := name + " " + file + "; " + circumstances
				if way, _ := how(t, text); file == "mapped" || !isMetadata && call.Form != Exec {
					assert.NotEqual(t, Kernel, way, text)
				}
			}
		}
	}
}
