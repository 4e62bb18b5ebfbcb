package overlay

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/overlay/output"
)

// An output is a path in a private /tmp or /var/tmp that the command line names, and that the run makes or changes.
// The user chose that path and expects a file there, so it is copied to the real place.

var shells = strings.Fields("sh ash bash dash fish ksh zsh")

// pathsNamed returns each argument, or the value after an option's =, as an absolute path. It skips a shell's script.
func pathsNamed(argv []string, dir string) (paths []string) {
	var hasShell, isScriptNext bool
	for i, arg := range argv {
		isOption := strings.HasPrefix(arg, "-")
		if isOption {
			isScriptNext = isScriptNext || hasShell && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c")
			_, arg, _ = strings.Cut(arg, "=")
		}
		hasShell = hasShell || slices.Contains(shells, path.Base(arg))
		switch {
		case isScriptNext && !isOption:
			hasShell, isScriptNext = false, false
		case i == 0 || arg == "":
		case path.IsAbs(arg):
			paths = append(paths, path.Clean(arg))
		default:
			paths = append(paths, path.Join(dir, arg))
		}
	}
	return paths
}

// fingerprint differs once anything at or beneath a path has changed. It is "" for an absent path.
func fingerprint(canonical string) string {
	if _, _, err := resolve.LstatEntry(canonical); err != nil {
		return ""
	}
	sum := sha256.New()
	for name, st := range tree(canonical) {
		fmt.Fprintln(sum, name, st.Ino, st.Size, st.Mtim, st.Ctim)
	}
	return string(sum.Sum(nil))
}

// noteNamed remembers how the paths that the command line names are before the run.
func (r *room) noteNamed(in *private) {
	in.named = map[string]string{}
	for _, named := range pathsNamed(r.Request.Argv, string(r.Request.Dir)) {
		for _, dir := range []string{in.Dir, string(in.asked.Dir)} {
			if name, isBeneath := strings.CutPrefix(named, dir+"/"); isBeneath {
				if r.Session.Policy.Locate(in.Dir+"/"+name, "") == in.Target+"/"+name {
					output.Prepare(in.Target, in.Dir, name)
				}
				in.named[name] = fingerprint(in.Target + "/" + name)
				break
			}
		}
	}
}

// deliver copies the outputs to the real place. It returns those that arrived, and the paths that could not.
func (r *room) deliver(in *private) (arrived, left []string) {
	var record *output.Record
	for _, name := range slices.Sorted(maps.Keys(in.named)) {
		place, stored := in.Dir+"/"+name, in.Target+"/"+name
		if r.Session.Policy.Locate(place, "") != stored || isWithinAny(place, arrived) {
			continue
		} else if now := fingerprint(stored); now == "" || now == in.named[name] {
			continue
		} else if output.Overlaps(place, r.Request.Reserved) {
			left = append(left, place)
			continue
		}
		if record == nil {
			record = output.LoadRecord(in.Target)
		}
		result := output.Copy(in.Target, in.Dir, name, record)
		if result.HasArrived {
			arrived = append(arrived, place)
		}
		for _, failure := range result.Left {
			left = append(left, failure.Path)
		}
	}
	if arrived != nil && in.Lasts {
		// Without the record, a later run names its output instead of replacing this one.
		_ = record.Save(in.Target, in.Dir)
	}
	return arrived, left
}
