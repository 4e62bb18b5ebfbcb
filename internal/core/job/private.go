package job

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// maxPrivate bounds the private directories of one session.
const maxPrivate = 64

// Private asks for an empty directory in the place of Dir.
type Private struct {
	Dir Text
	// Store is an existing directory that keeps its contents. Without one, they end with the session.
	Store  Text
	Origin Text
}

// private is a Private that has been placed. If it is temporary, its store is yet to be made.
type private struct {
	policy.StandIn
	origin      string
	isTemporary bool
	isUnmade    bool // it would last, but this is a dry run
}

// placePrivate finds each directory, and the store of those that last.
func (j *Job) placePrivate() error {
	if len(j.Request.Private) > maxPrivate {
		return fmt.Errorf("a session may have %d private directories", maxPrivate)
	}
	for _, asked := range j.Request.Private {
		in, err := j.findPrivate(string(asked.Dir), string(asked.Store))
		switch {
		case err != nil && asked.Origin == policy.OriginGrant:
			return fmt.Errorf("cannot make %s private: %w", asked.Dir, err)
		case err != nil || slices.ContainsFunc(j.private, func(p private) bool { return p.Dir == in.Dir }):
			continue // as with a profile's paths, what this host lacks is left out
		}
		if asked.Store != "" {
			in.Store = j.findStore(string(asked.Store))
			if in.Store == "" && asked.Origin == policy.OriginGrant && !j.Request.DryRun {
				j.warnf("the private %s ends with this session, since the parent session has no place to keep it", asked.Dir)
			}
		}
		j.private = append(j.private, private{
			StandIn: in, origin: string(asked.Origin), isTemporary: in.Store == "",
			isUnmade: asked.Store != "" && j.Request.DryRun && j.setting.Parent == nil,
		})
	}
	return nil
}

func (j *Job) findPrivate(name, store string) (in policy.StandIn, err error) {
	if !path.IsAbs(name) {
		return in, errors.New("the path is not absolute")
	}
	o, err := j.findVisible(name)
	if err != nil {
		return in, err
	}
	defer o.Close()
	above := resolve.Finder(j.findVisible).Describe(resolve.Dir(o.Path))
	switch {
	case o.Path == "/" || resolve.Within(o.Path, "/proc") || resolve.Within(o.Path, "/dev"):
		return in, errors.New("no program would run without it")
	case o.Exists() && !o.IsDir():
		return in, unix.ENOTDIR
	case j.Request.DryRun && o.Missing == unix.ENOENT && resolve.Within(store, path.Dir(name)):
		// A real run would have made the directory above it, on the way to the store.
	case !o.Exists() && (o.Missing != unix.ENOENT || o.CutShort || above == nil || !above.IsDir()):
		return in, errors.New("the directory above it does not exist; name that one")
	}
	in.Dir = o.Path
	if outer := j.setting.Parent; outer != nil {
		in.Dir = outer.Session.Policy.Name(o.Path)
	}
	// A project or a home that lies in /tmp must not have its surroundings swallowed with the rest.
	in.HasWays = in.Dir != "/tmp" && o.Stat().Mode&unix.S_ISVTX == 0
	return in, nil
}

// findStore returns "" for a directory that the session cannot have.
func (j *Job) findStore(name string) string {
	o := resolve.Finder(j.findVisible).Describe(name)
	if outer := j.setting.Parent; o == nil || !o.IsDir() || outer != nil && !outer.Session.Policy.CanWrite(o.Path) {
		return ""
	}
	return o.Path
}

// addPrivate puts the stores, which the session has been granted, in their places.
func (j *Job) addPrivate() {
	p := j.Session.Policy
	for _, in := range j.private {
		if root := p.Reach(in.Dir).Root; root != nil && in.origin == policy.OriginGrant {
			j.warnOfIdlePrivate(in.Dir, root)
		}
		// Or one session could leave settings in the store that a later one, with a wider grant, would obey.
		in.Kept, in.Lasts = p.Guards.ProtectedIn(in.Dir), !in.isTemporary
		p.AddStandIn(in.StandIn)
	}
	if !j.Request.DryRun {
		j.MakeWays()
	}
}

// MakeWays gives each private directory the directories that lead to what is granted in it.
func (j *Job) MakeWays() {
	p := j.Session.Policy
	for _, in := range p.StandIns {
		makeWays(in.Store, p.WaysIn(in))
	}
}

func (j *Job) warnOfIdlePrivate(dir string, root *policy.Root) {
	if root.Path == dir {
		j.warnf("--private %s has no effect, since %s shows all of it through", dir, root.Spec)
	} else {
		j.warnf("the real %s stays within %s, where a racing program can reach it; --hide takes a path out of a grant", dir, root.Spec)
	}
}

// makeWays ignores a failure. The host's directory is then seen in that place, and cannot be written.
func makeWays(store string, ways []string) {
	if len(ways) == 0 {
		return
	}
	root, err := resolve.OpenRoot(store)
	if err != nil {
		return
	}
	defer root.Close()
	for _, way := range ways {
		_ = root.Mkdir(way, 0o700)
	}
}

func (j *Job) stores() (dirs []string) {
	for _, in := range j.private {
		dirs = append(dirs, in.Store)
	}
	return dirs
}
