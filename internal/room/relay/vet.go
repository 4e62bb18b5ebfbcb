package relay

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/room/relay/secret"
)

// canChange reports whether the session could change the file at a path, or where the path leads.
func (r *room) canChange(path string) bool {
	p, o := r.Session.Policy, r.Find.Describe(path)
	if o == nil {
		return false
	}
	canWriteFile := p.CanWrite(o.Path) && !o.Stat().Is(unix.S_IFCHR) && !p.HidesContents(o.Path)
	return canWriteFile || slices.ContainsFunc(o.Symlinks, p.CanWrite)
}

// canRead reports whether the session could read the real contents of the file at a path.
func (r *room) canRead(path string) bool {
	p, o := r.Session.Policy, r.Find.Describe(path)
	return o != nil && o.Exists() && p.Reach(o.Path).Root != nil && !p.HidesContents(o.Path)
}

// vetSource refuses a file that the session could read, and a command that the session could change.
func (r *room) vetSource(asked Secret) (secret.Source, error) {
	s := asked.Source
	if asked.EnvFile != "" && r.canRead(string(asked.EnvFile)) {
		return s, option.Errorf("its value is in %s, which the command could read; "+
			"add %s guard, and keep that file out of git", asked.EnvFile, option.Profile)
	}
	if s.File != "" {
		o := r.Find.Describe(s.File)
		exists := o != nil && o.Exists()
		if r.canRead(s.File) || exists && r.canChange(s.File) {
			return s, option.Errorf("the command could read or replace %s; move it, or add %s for it",
				s.File, option.Hide)
		} else if exists && !o.Anonymous {
			s.File = o.Path
		}
	}
	if s.Command == "" {
		return s, nil
	}
	isUnsafe := func(dir string) bool { return !filepath.IsAbs(dir) || r.canChange(dir) }
	dirs := slices.DeleteFunc(filepath.SplitList(string(r.Request.SearchPath)), isUnsafe)
	s.Path = strings.Join(dirs, ":")
	for _, word := range wordsIn(os.ExpandEnv(s.Command)) {
		if strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../") {
			return s, fmt.Errorf("its command starts in /, so write %s in full", word)
		} else if rest, inHome := strings.CutPrefix(word, "~/"); inHome {
			word = string(r.Request.Home) + "/" + rest
		}
		paths, _ := filepath.Glob(filepath.Join("/", word))
		if filepath.IsAbs(word) {
			paths = append(paths, word)
		}
		for _, dir := range dirs {
			paths = append(paths, filepath.Join(dir, word))
		}
		if i := slices.IndexFunc(paths, r.canChange); i >= 0 {
			return s, fmt.Errorf("its command is run outside, and the session could change %s", paths[i])
		}
	}
	return s, nil
}

// wordsIn returns whatever a shell might take for a path in a line, or in a script that is quoted inside it.
func wordsIn(line string) (words []string) {
	const depth = 3
	words = []string{line}
	for range depth {
		for _, text := range words {
			parts := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("`=;&|<>()", r) })
			for _, part := range append(parts, text) {
				quoted, _ := shlex.Split(part)
				words = slices.Concat(words, quoted, strings.Fields(part))
			}
		}
		words = slices.Compact(slices.Sorted(slices.Values(words)))
	}
	return words
}
