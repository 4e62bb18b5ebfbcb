// Package advice turns a run's denials into the closing report: what matters most, the narrowest flags that would
// allow it, and which of those are not safe. It only advises. Nothing is allowed or denied because of it.
package advice

import (
	"cmp"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/front/report"
)

// Site is a run, and the machine around it.
type Site struct {
	// Home, Dir and Project are canonical. Project is empty if Dir is too much to be one.
	Home, Dir, Project string
	// Grant is what the run had.
	Grant grant.Grant
	// IsTrusted says that the user vouches for the command, as in learn.
	IsTrusted bool

	command  command
	env      []string // the command's own, and then this process's
	start    esauth.Record
	surveys  map[string]survey
	effort   int
	toolDirs []string
	// usesTools says that git or a toolchain's program took part.
	usesTools bool
	// isRunning says that the advice is for a session that is not to be started again.
	isRunning bool
	// presumed, if not nil, is taken for the mode of every file. No file is then looked at, and only names count.
	presumed *fs.FileMode
}

// NewSite takes a session's start record, and the command's environment if that is known.
func NewSite(start esauth.Record, env []string) *Site {
	s := &Site{command: start.Command, start: start, surveys: map[string]survey{}}
	s.env = slices.Concat(env, os.Environ())
	s.Home = cmp.Or(start.Home, project.Home())
	if s.Home != "" && !s.isInSession() { // the supervisor has resolved the home directory of a child session
		s.Home = resolve.Canonical(s.Home)
	}
	if start.Dir != "" {
		s.Dir = resolve.Canonical(start.Dir)
		s.Project = s.Dir
		// Inside a session, a search for the repository would itself be reported.
		if !s.isInSession() {
			s.Project = project.Root(s.Dir)
		}
		if project.CheckUnder(s.Home, s.Project) != nil {
			s.Project = ""
		}
	}
	var facets []grant.Facet
	for _, g := range start.Grant {
		more, _ := grant.ParseSpec(g.Spec) // a log could hold anything
		facets = append(facets, more...)
	}
	s.Grant = grant.New(facets...)
	if len(s.command) > 0 {
		s.NoteProgram(s.findProgram(s.command[0]))
	}
	return s
}

func (s *Site) isInSession() bool { return s.start.Parent != "" }

// CanRedirect reports whether a run like this one could have private directories and a loopback.
func (s *Site) CanRedirect() bool {
	return runtime.GOOS == "linux" && s.start.Mode != string(plan.KernelOnly)
}

func (s *Site) hasProfile(name string) bool {
	return slices.ContainsFunc(s.start.Grant, func(g esauth.Granted) bool { return g.Origin == name }) ||
		slices.ContainsFunc(s.start.Guards, func(g esauth.Guard) bool { return g.Origin == name })
}

// settings returns the values of the start record's settings of one kind.
func (s *Site) settings(kind string) (values []string) {
	for _, setting := range s.start.Settings {
		if setting.Kind == kind {
			values = append(values, setting.Value)
		}
	}
	return values
}

func (s *Site) hasFacet(test func(grant.Facet) bool) bool {
	return slices.ContainsFunc(s.Grant.Facets(), test)
}

func (s *Site) hasHosts() bool {
	return s.settings("domain") != nil || s.hasFacet(func(f grant.Facet) bool { return f.Mode() == grant.Connect })
}

func (s *Site) isInProject(path string) bool {
	return s.Project != "" && resolve.Within(path, s.Project)
}

// inHome returns the rest of a path that lies in the home directory, or "".
func (s *Site) inHome(path string) string {
	if rest, ok := strings.CutPrefix(path, s.Home+"/"); ok && s.Home != "" {
		return rest
	}
	return ""
}

// name is a path as the report prints it.
func (s *Site) name(path string) string {
	if s.Home != "" && s.Home != "/" && resolve.Within(path, s.Home) {
		path = "~" + path[len(s.Home):]
	}
	return report.Shorten(report.Escape(path), maxName)
}
