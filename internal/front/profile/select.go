package profile

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/option"
)

// Selection is the profiles that -P comes to for one command.
type Selection struct {
	// Profiles are for the command and its programs. If the command is an agent, Agent is a profile for it alone.
	Profiles, Agent []Reference
	Argv            []string
	// Hooks is for Set.AddHooks.
	Hooks Hooks
	// Notes say why each was chosen.
	Notes    []esauth.Setting
	Warnings []option.Message
}

// Select chooses profiles by the command's name and by the names of the project's files. It reads no such file.
func Select(argv []string, run Run) (s Selection, err error) {
	h := newHost(run)
	if err := project.Check(h.root); err != nil {
		return s, err
	}
	command := ""
	s.Argv = argv
	if len(argv) > 0 {
		command = argv[0]
	}
	s.note("project", h.root)
	s.Profiles = []Reference{{Name: Bundle, IsBuiltin: true}}
	for _, choice := range project.Choose(command, h.Project, h.root) {
		s.Profiles = append(s.Profiles, Reference{Name: choice.Profile, IsBuiltin: true})
		s.note("profile", choice.Profile+", for "+choice.Reason)
	}
	if run.OnTerminal && project.IsShell(argv) {
		s.Profiles = append(s.Profiles, Reference{Name: "shell", IsBuiltin: true})
		s.note("profile", "shell, for the command")
	}
	if agent := project.Agent(command); agent != "" {
		s.addAgent(agent, h)
	}
	s.addAdditions(h)
	s.Warnings = h.warnings
	return s, nil
}

func (s *Selection) note(kind, value string) {
	s.Notes = append(s.Notes, esauth.Setting{Kind: kind, Value: value, Origin: "-P"})
}

func (s *Selection) addAgent(agent string, h *host) {
	file, err := h.findAgent(s.Argv[0])
	if err != nil {
		h.warnf("the command does not get the state and keys of %s, since %v; %s %s gives them",
			agent, err, option.Profile, agent)
		return
	}
	args, hooks := h.agentHooks(agent, s.Argv[1:])
	s.Argv, s.Hooks = slices.Concat([]string{file}, h.agentOptions(agent), args), hooks
	s.Agent = []Reference{{Name: agent}}
	s.note("profile", agent+", for the command")
}

// addAdditions loads the user's files for the project and for each directory above it. So a
// .git that was planted in a subdirectory cannot shake off the guards that the user has added.
func (s *Selection) addAdditions(h *host) {
	var found []Reference
	for dir := h.root; dir != "/" && project.Config() != ""; dir = filepath.Dir(dir) {
		file := project.Additions(dir)
		switch _, err := os.Lstat(file); {
		case err != nil && dir == h.root:
			s.note("additions", file+" (absent)")
		case err != nil:
		case touches(file, []string{h.root}):
			h.warnf("the additions in %s do not apply, since the file lies in the project", file)
		default:
			found = append(found, Reference{Name: file, Dir: dir})
			s.note("additions", file)
		}
	}
	slices.Reverse(found)
	s.Profiles = append(s.Profiles, found...)
}

// Installation returns what an agent's programs must read to run: its files, and the profiles' read-only directories.
func (s *Set) Installation(agent string) grant.Grant {
	facets := slices.DeleteFunc(slices.Clone(s.made), func(f grant.Facet) bool { return f.Mode() != grant.ReadOnly })
	for _, path := range s.host.installations(agent) {
		more, _ := grant.ParseSpec(policy.ReadAccess.Spec(path))
		if o := resolve.Describe(path); o != nil && s.host.plantedLink(o) == "" {
			facets = append(facets, more...)
		}
	}
	return grant.New(facets...)
}

// SecretsBeyond names the secret variables that these profiles pass, and that some others do not.
func (s *Set) SecretsBeyond(shared *Set) (names []string) {
	for _, name := range s.secrets {
		if !slices.Contains(shared.secrets, name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
