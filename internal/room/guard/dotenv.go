package guard

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/pattern"
)

var exampleEndings = strings.Fields(".example .examples .sample .template .tmpl .tpl .dist .defaults .schema")

// IsExample reports whether a .env file is named as a template to copy, and so has no secret.
func IsExample(canonical string) bool {
	return slices.Contains(exampleEndings, pattern.Fold(path.Ext(canonical)))
}

// isDotenv reports whether a name that matches is one of the user's own settings files. A directory
// called .env is a virtual environment, and a tool or a package needs the file that it came with.
func (s *Set) isDotenv(m pattern.Match, f file) bool {
	return m.Path == f.path && f.kind != unix.S_IFDIR && !IsExample(f.path) && !s.isBeneath(f.path, packageDirs) &&
		(m.Base != "" || s.isUsers(f.path))
}

// isSecretTarget reports whether the target of a symlink called .env is to be hidden.
func (s *Set) isSecretTarget(o *resolve.Object) bool {
	return o.Exists() && !o.IsDir() && !IsExample(o.Path) && !s.own.hasKept(o.Stat().ID) && !s.isPublic(fileOf(o))
}

// version tells one state of a file from another.
type version struct {
	id            resolve.ID
	size, changed int64
}

func versionOf(st *resolve.Stat) version { return version{st.ID, st.Size, st.Changed} }

// maxVersions bounds Set.inGit. A version that is forgotten is looked up in the repository again.
const maxVersions = 4096

// isPublic reports whether git has stored a file's present contents.
func (s *Set) isPublic(f file) bool {
	if !f.isRegular() {
		return false
	}
	o := f.object
	if o == nil {
		var err error
		if o, err = resolve.Find(f.onDisk(f.path)); err != nil {
			return false
		}
		defer o.Close()
	}
	v := versionOf(o.Stat())
	isStored, isKnown := s.inGit.Get(v)
	if !isKnown {
		isStored = isInGit(o)
		s.inGit.Add(v, isStored)
	}
	return isStored
}

func isInGit(o *resolve.Object) bool {
	_, gitDir := gitdata.Above(resolve.Dir(o.Path))
	if gitDir == "" {
		return false
	}
	text, err := gitdir.Read(o)
	if err != nil {
		return false
	}
	committed := strings.ReplaceAll(text, "\r\n", "\n") // as with core.autocrlf
	return gitdata.Holds(gitDir, text) || committed != text && gitdata.Holds(gitDir, committed)
}
