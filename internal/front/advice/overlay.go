package advice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/report"
)

// This file tells how a session's files differ from those outside.

// maxInNote names are listed in a note, and the others are counted.
const maxInNote = 4

func (s *Site) overlayNotes(o *esauth.Overlay) (notes []note) {
	if o == nil {
		return nil
	}
	add := func(text string) { notes = append(notes, note{text: text}) }
	if len(o.Held) > 0 {
		add(s.heldText(o))
	}
	if len(o.SetAside) > 0 {
		add("set aside, since the real file changed meanwhile: " + s.somePaths(o.SetAside) + "; see contain changes")
	}
	if len(o.Unseen) > 0 {
		why := "a nested session held them"
		if len(o.Credentials) > 0 {
			why = "the run that held them lacked " + someNames(o.Credentials)
		}
		add("this run saw the real " + s.somePaths(o.Unseen) + " without the held changes, since " + why)
	}
	var files, names, staged []string
	for _, file := range o.Masked {
		files, names = append(files, file.Path), append(names, file.Names...)
		if file.IsStaged {
			staged = append(staged, file.Path)
		}
	}
	if names != nil {
		add("read placeholders for " + someNames(names) + " in " + s.somePaths(files) +
			"; --secret NAME=HOST lets a value reach its host, and --unguard FILE shows the real file")
	} else if files != nil {
		add("read placeholders in " + s.somePaths(files) + "; --unguard FILE shows the real file")
	}
	if staged != nil {
		file := "FILE"
		if len(staged) == 1 {
			file = report.Quote(s.fromWorkingDir(staged[0]))
		}
		add("git has staged the placeholders of " + s.somePaths(staged) +
			", which a checkout outside would write over the secrets; run git rm --cached " + file)
	}
	if len(o.Outputs) > 0 {
		add("copied out of the private directory: " + s.somePaths(o.Outputs))
	}
	if len(o.Private) > 0 {
		add("only in the project's private directory: " + s.somePaths(o.Private) +
			"; contain accept PATH brings one out")
	}
	return notes
}

func (s *Site) heldText(o *esauth.Overlay) string {
	text := "held: " + s.somePaths(o.Held) + "; see contain changes --diff, then contain accept or contain discard"
	if len(o.Tracked) > 0 {
		text += "; until contain accept, git outside sees " + s.somePaths(o.Tracked) +
			" as modified, and git commit -a there would revert the change"
	}
	return text
}

// fromWorkingDir spells a path for a command that the user will run where this one ran.
func (s *Site) fromWorkingDir(path string) string {
	rest, isBeneath := strings.CutPrefix(path, s.Dir+"/")
	if isBeneath && s.Dir != "" && !strings.HasPrefix(rest, "-") {
		return rest
	}
	return path
}

// inProject returns paths as they are shown, which is relative to the project if they lie there.
func (s *Site) inProject(paths []string) (names []string) {
	for _, path := range paths {
		if s.Project != "" {
			path = strings.TrimPrefix(path, s.Project+"/")
		}
		names = append(names, s.name(path))
	}
	return names
}

func (s *Site) somePaths(paths []string) string { return some(s.inProject(paths)) }

func someNames(untrusted []string) string {
	var names []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(untrusted))) {
		names = append(names, report.Shorten(report.Escape(name), maxName))
	}
	return some(names)
}

func some(names []string) string {
	if len(names) <= maxInNote {
		return strings.Join(names, ", ")
	}
	format := "%s and %d more"
	if len(names) == esauth.MaxOverlayList {
		format = "%s and at least %d more"
	}
	return fmt.Sprintf(format, strings.Join(names[:maxInNote], ", "), len(names)-maxInNote)
}
