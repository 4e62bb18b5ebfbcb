package endpointsecurity

import (
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/seatbelt"
)

// Offsets in an exec event.
const (
	execTarget    = 0
	execRequested = 8 // from message version 7
	execScript    = 24
	execDirectory = 32
)

// origin is what the exec that made an image leaves for the next one.
type origin struct {
	argv []string
	hop  event.NextExec
}

// execution is an exec as the kernel reports it. The arguments are the kernel's own copy, so they cannot be raced.
type execution struct {
	*request
	program, script *resolve.Object
	argv            []string
	directory       string
}

func (r *reader) exec() []check {
	target := r.Process(execTarget)
	x := execution{request: r.request, program: r.object(target.Executable), argv: r.source.lib.Argv(r.message)}
	if dir := r.File(execDirectory); dir != nil && !dir.Truncated {
		x.directory = dir.Path
	}
	if script := r.File(execScript); script != nil {
		x.script = r.object(script)
	} else if r.message.Version() >= 7 {
		x.program.Requested, x.program.Base = r.Text(execRequested), x.directory
	}
	if len(x.argv) == 0 {
		r.refusal = "it has no argv[0]"
	}

	return []check{{op: esauth.Execute, complete: x.describe, allowed: func(e *event.Event) {
		r.source.tree.setOrigin(target.Token, origin{argv: x.argv, hop: e.NextExec()})
	}}}
}

// leavesStub reports whether one of Apple's stubs, such as /bin/sh or /usr/bin/git,
// is handing its own arguments to the program that it stands for.
func (x execution) leavesStub(stubArgv []string) bool {
	stub := x.actor.Executable
	hasSameArguments := len(stubArgv) > 0 && len(x.argv) > 0 && slices.Equal(stubArgv[1:], x.argv[1:])
	if stub == nil || x.script != nil || !hasSameArguments {
		return false
	}
	for _, candidate := range seatbelt.BehindStub(stub.Path) {
		if o := x.source.find.Describe(candidate); o != nil && o.Exists() {
			return o.Path == x.program.Path
		}
	}
	return false
}

func (x execution) describe(c *check) {
	e, from := &c.Event, x.source.tree.originOf(x.member)
	entitled := from.hop
	if x.leavesStub(from.argv) {
		c.op = esauth.Read // the exec was admitted when the stub started
	}
	e.Object, e.Argv, e.Image = x.program, x.argv, &exec.Image{Program: x.program, Argv: x.argv}
	if x.script != nil {
		e.Object, e.Image.Script, e.Image.Loaded = x.script, true, []*resolve.Object{x.program}
		if !x.describeScript(e, entitled) && e.Refusal == "" {
			e.Refusal = "the script is not the one that its interpreter would be given"
		}
	}
	e.Launch = entitled.LaunchOf(e.Argv)
	if x.member.stage == wrapping {
		e.Launch = event.Command
	}
}

// describeScript recovers the caller's command line from the interpreter's,
// which is: itself, the words of its options, the script's path, the rest.
func (x execution) describeScript(e *event.Event, entitled event.NextExec) bool {
	options, isEnv, ok := x.readShebang()
	at := 1 + len(options)
	if !ok || len(x.argv) <= at || !slices.Equal(x.argv[1:at], options) {
		return false
	}
	// The interpreter opens the script by this name, so the route matters too.
	requested, absolute := x.argv[at], x.argv[at]
	if !path.IsAbs(requested) {
		absolute = x.directory + "/" + requested
	}
	found := x.source.find.Describe(absolute)
	if found == nil || found.Path != x.script.Path {
		return false
	}
	x.script.Requested, x.script.Base = requested, x.directory
	x.script.Symlinks, x.script.Left = found.Symlinks, found.Left

	e.Argv = x.commandLine(requested, x.argv[at+1:], entitled)
	if isEnv {
		e.Image.Hop = envCommand(x.argv[1:])
	}
	return true
}

// readShebang returns the options on the script's first line as XNU takes them: up to any "#", and split at blanks.
func (x execution) readShebang() (options []string, isEnv, ok bool) {
	file, err := x.source.find(x.script.Path)
	if err != nil {
		return nil, false, false
	}
	defer file.Close()
	image := exec.Predict(file, []string{x.script.Path}, x.source.find)
	defer image.Close()
	if !image.Script || image.Program.Path != x.program.Path {
		return nil, false, false
	}
	if len(image.Argv) > 2 {
		line, _, _ := strings.Cut(image.Argv[1], "#")
		options = strings.FieldsFunc(line, func(c rune) bool { return c == ' ' || c == '\t' })
	}
	return options, image.Hop != nil && len(options) > 0, true
}

// commandLine supplies the argv[0] that the kernel discarded, and that the script
// never sees. Whichever name is chosen, its entry must still name this file.
func (x execution) commandLine(requested string, rest []string, entitled event.NextExec) []string {
	if len(entitled.Argv) > 0 && slices.Equal(entitled.Argv[1:], rest) {
		return entitled.Argv
	}
	programs := x.member.session.Programs
	byPath, byName := slices.Concat([]string{requested}, rest), slices.Concat([]string{path.Base(requested)}, rest)
	if _, err := programs.Admit(x.script, byPath, true); err == nil {
		return byPath
	}
	if _, err := programs.Admit(x.script, byName, true); err == nil {
		return byName
	}
	if _, isOnPath := programs.Suggest(x.script, byName); isOnPath {
		return byName
	}
	return byPath
}

// envCommand returns the words that env starts, given its arguments.
func envCommand(words []string) []string {
	for len(words) > 0 && (words[0] == "-S" || strings.Contains(words[0], "=")) {
		words = words[1:]
	}
	return words
}
