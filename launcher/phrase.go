package launcher

import (
	"regexp"
	"strings"
)

// fields are what a Go caller has in place of each flag. A longer flag comes before one that it starts with.
var fields = [...]struct{ flag, field string }{
	{"--kernel-only", "ModeKernelOnly"}, {"--fast", "ModeFast"}, {"--no-view", "NoView"}, {"--grant pty:on", `"pty:on" to Grant`}, {"--grant", "Grant"},
	{"--children", "Children"}, {"--hide", "Hide"}, {"--protect", "Protect"}, {"--unguard", "Unguard"}, {"--hardlinks", "Hardlinks"},
	{"--private", "Private"}, {"--loopback", "Loopback"}, {"--domain (in Go, Cmd.Domains)", "Domains"}, {"--domain", "Domains"}, {"--proxy", "Proxy"},
	{"--secret-from", "a Value, File or Command"}, {"--secret", "Secrets"}, {"--memory", "Memory"}, {"--processes", "Processes"}, {"--cpus", "CPUs"},
	{"--env", "Selection.Env"}, {"-C", "Dir"}, {"-p", "the profile"}, {"-P", "the project bundle"},
}

// phrase puts a message in the caller's terms. A flag counts only as a word of its own, so a path that holds one is left alone.
func (c *Cmd) phrase(message string) string {
	if c.NamesFlags {
		return message
	}
	for _, f := range fields {
		if strings.Contains(message, f.flag) {
			word := regexp.MustCompile(`(^|[ (])` + regexp.QuoteMeta(f.flag) + `($|[ ,;:)])`)
			message = word.ReplaceAllString(message, "${1}"+f.field+"${2}")
		}
	}
	return message
}

type phrased struct {
	error
	message string
}

func (p phrased) Error() string { return p.message }
func (p phrased) Unwrap() error { return p.error }

func (c *Cmd) phraseError(err error) error {
	if err == nil || c.phrase(err.Error()) == err.Error() {
		return err
	}
	return phrased{err, c.phrase(err.Error())}
}
