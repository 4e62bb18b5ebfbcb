package harness

import (
	"slices"
)

// Agent runs commands that may use the decoy directory, while the programs that they start get only the project and
// these specs.
func (f *Fixture) Agent(specs ...string) Runner {
	flags := []string{RW(f.Decoy), "--children=fs:rw:" + f.Project}
	for _, spec := range specs {
		flags = append(flags, "--children="+spec)
	}
	return f.Parent(flags...)
}

// AsTool is the probe's step that starts a second probe with these arguments, as an agent starts a tool.
func AsTool(args ...any) []any { return append([]any{"spawn", ProbePath}, args...) }

// Parent is Contain with the grants that a command needs to start a nested contain and the probe.
func (f *Fixture) Parent(flags ...string) Runner {
	return f.Contain(append([]string{ExecFull, RO(BinDir)}, flags...)...)
}

// Nest runs the commands in a child session with these flags.
func (r Runner) Nest(flags ...string) Runner {
	r.Flags = slices.Concat(r.Flags, []string{"--", ContainPath}, flags)
	return r
}

// SessionStarts returns the start records, outermost first.
func (r Result) SessionStarts() []Record {
	return slices.DeleteFunc(slices.Clone(r.Records), func(rec Record) bool { return rec.Type != "start" })
}
