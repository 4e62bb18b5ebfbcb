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

// MarkRepository makes a directory the top of a work tree, as far as contain looks.
func (f *Fixture) MarkRepository(dir string) { f.Write(dir+"/.git/HEAD", "ref: refs/heads/main\n") }

func (r Runner) DryRun(argv ...string) string {
	r.Flags = append([]string{"--dry-run"}, r.Flags...)
	return strings.Join(strings.FieldsFunc(r.Unaudited().Run(argv...).Succeeds().Stdout,
		func(c rune) bool { return c == ' ' }), " ")
}
