package why

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/room/overlay"
)

// Overlay says which values are masked and which changes are held, or returns "". The target is a path or the key of a
// value. With no target it tells of the masked files that the session has read.
func Overlay(target, dir string) string {
	var q overlay.Question
	if target != "" {
		q.Top = job.Text(canonical(target, dir))
		// A program may have loaded the value in an earlier session, or from a held copy.
		nearby, _ := filepath.Glob(".env*") // the pattern is valid
		for _, name := range append([]string{target}, nearby...) {
			q.Files = append(q.Files, canonical(name, dir))
		}
	}
	a, _ := overlay.Ask(q) // a session that cannot answer has no overlay
	var text strings.Builder
	for _, m := range a.Masked {
		if slices.Contains(m.Names, target) {
			m.Names = []string{target}
		} else if target != "" && m.Path != q.Top {
			continue
		}
		text.WriteString(explainMasked(m))
	}
	for _, path := range a.Held[:min(len(a.Held), maxLines)] {
		fmt.Fprintf(&text, "- The change to %s is held until the user accepts it. This session sees it, and programs "+
			"outside do not. If they need it, ask the user to run: contain accept %[1]s\n", report.Quote(path))
	}
	return text.String()
}

// canonical resolves a path as the session sees it. A deleted path is resolved as far as its directory.
func canonical(path, dir string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if above, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(above, filepath.Base(path))
	}
	return filepath.Clean(path)
}

// explainMasked spells out no --unguard for the session to pass on, since that flag gives the secrets away.
func explainMasked(m overlay.Masked) string {
	const unguard = "--unguard FILE shows the real file to every program in the session. Do not try to get around it.\n"
	intro := "- " + report.Quote(string(m.Path)) + " is masked: "
	const onlyUser = ".\n  Only the user can change that, when starting contain: "
	switch {
	case m.IsFromIndex:
		return intro + "it has uncommitted secrets, so this session sees the index's version" + onlyUser + unguard
	case m.Names == nil:
		return intro + "this session sees a placeholder for all of it" + onlyUser + unguard
	}
	name := "NAME"
	if len(m.Names) == 1 && report.Quote(m.Names[0]) == m.Names[0] {
		name = m.Names[0]
	}
	return intro + "this session sees placeholders for " + report.Escape(strings.Join(m.Names, ", ")) + onlyUser +
		"--secret " + name + "=HOST lets the real value reach that host, and " + unguard
}
