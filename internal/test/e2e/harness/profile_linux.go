package harness

import (
	"strings"
)

func (f *Fixture) UserProfile(name, text string) string {
	f.T.Helper()
	return f.Write(f.Home+"/.config/contain/profiles/"+name+".toml", "version = 1\n"+text)
}

func WithProfile(name string) string { return "--profile=" + name }

// AsProject runs commands under -P, with the probe readable.
func (f *Fixture) AsProject(flags ...string) Runner {
	return f.ContainOnly(append([]string{"-P", RO(BinDir)}, flags...)...)
}

// MarkRepository writes the least that makes contain take a directory for the top of a git work tree.
func (f *Fixture) MarkRepository(dir string) { f.Write(dir+"/.git/HEAD", "ref: refs/heads/main\n") }

// DryRun returns the output of --dry-run, with each run of spaces reduced to one.
func (r Runner) DryRun(argv ...string) string {
	r.Flags = append([]string{"--dry-run"}, r.Flags...)
	return strings.Join(strings.FieldsFunc(r.Unaudited().Run(argv...).Succeeds().Stdout,
		func(c rune) bool { return c == ' ' }), " ")
}
