package mask

import (
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitstate"
)

// Shown is what a session sees of a real file.
type Shown struct {
	Text string
	// Names are the keys of the real file's secrets.
	Names    []string
	IsMasked bool
	// Index is the path of git's index file, if Text is the index's version.
	Index string
}

// Show decides what a session sees of a file. Contents that git holds are no secret from a session, which can read the
// repository. A tracked file shows as it is in the index, so that git commits no placeholder over a real value.
func Show(canonical string, f Format, text string) Shown {
	masked, names := Apply(f, text)
	if masked == text {
		return Shown{Text: text}
	}
	shown := Shown{Text: masked, Names: names, IsMasked: true}
	if f == GitConfig {
		return shown
	}
	top, gitDir := gitdata.Above(resolve.Dir(canonical))
	if gitDir == "" {
		return shown
	}
	hasCRLF := strings.Contains(text, "\r\n")
	if gitdata.Holds(gitDir, text) || hasCRLF && gitdata.Holds(gitDir, withLF(text)) {
		return Shown{Text: text}
	}
	if staged, isTracked := stagedText(top, gitDir, canonical); isTracked {
		if hasCRLF {
			staged = strings.ReplaceAll(withLF(staged), "\n", "\r\n")
		}
		shown.Text, shown.Index = staged, gitDir+"/index"
	}
	return shown
}

// IsStaged reports whether the index has this text for a path, or would have after the conversion of core.autocrlf.
func IsStaged(canonical, text string) bool {
	top, gitDir := gitdata.Above(resolve.Dir(canonical))
	if gitDir == "" {
		return false
	}
	staged, isTracked := stagedText(top, gitDir, canonical)
	return isTracked && (staged == text || staged == withLF(text))
}

func withLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// stagedText finds nothing for a symlink, a path with a conflict, or one that is only announced with git add -N.
func stagedText(top, gitDir, canonical string) (text string, isTracked bool) {
	repository, err := gitstate.Open(gitDir)
	if err != nil {
		return "", false
	}
	values, err := repository.Values([]gitstate.Key{{Kind: gitstate.Entry, Name: canonical[len(top)+1:]}})
	if err != nil {
		return "", false
	}
	entry := strings.Fields(values[0]) // the mode, the id, the stage and any flags
	if len(entry) < 3 || !strings.HasPrefix(entry[0], "100") || entry[2] != "0" ||
		strings.Contains(values[0], "intent-to-add") {
		return "", false
	}
	blob, err := gitdata.Objects(repository.CommonDir() + "/objects").Read(entry[1])
	return string(blob.Contents), err == nil && blob.Type == "blob"
}
