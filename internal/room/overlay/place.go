package overlay

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// maxPrivate bounds the private directories of one session.
const maxPrivate = 64

// placePrivate finds each private directory and its target, and grants the target.
func (r *room) placePrivate() error {
	if len(r.settings.Private) > maxPrivate {
		return fmt.Errorf("a session may have %d private directories", maxPrivate)
	}
	for _, asked := range r.settings.Private {
		in, err := r.findPrivate(asked)
		switch {
		case err != nil && asked.IsTyped:
			return fmt.Errorf("cannot make %s private: %w", asked.Dir, err)
		case err != nil || slices.ContainsFunc(r.private, func(other *private) bool { return other.Dir == in.Dir }):
			continue // as with a profile's paths, what this host lacks is left out
		}
		if err := r.findTarget(in, asked); err != nil {
			return err
		} else if in.Target != "" {
			r.private = append(r.private, in)
			r.GrantPath(policy.WriteAccess, in.Target, policy.RoleTemporary, Origin)
		}
	}
	return nil
}

func (r *room) findPrivate(asked Private) (*private, error) {
	name := string(asked.Dir)
	if !path.IsAbs(name) {
		return nil, errors.New("the path is not absolute")
	}
	o, err := r.FindVisible(name)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	above := resolve.Finder(r.FindVisible).Describe(resolve.Dir(o.Path))
	switch {
	case o.Path == "/" || resolve.Within(o.Path, "/proc") || resolve.Within(o.Path, "/dev"):
		return nil, errors.New("no program would run without it")
	case o.Exists() && !o.IsDir():
		return nil, unix.ENOTDIR
	case r.Request.DryRun && o.Missing == unix.ENOENT && resolve.Within(string(asked.Store), path.Dir(name)):
		// A real run would have made the parent directory, as an ancestor directory of the target.
	case !o.Exists() && (o.Missing != unix.ENOENT || o.CutShort || above == nil || !above.IsDir()):
		return nil, errors.New("the directory above it does not exist; name that one")
	}
	in := &private{Mapping: policy.Mapping{Dir: o.Path}, source: asked.Source, asked: asked}
	if r.IsChild() {
		in.Dir = r.Parent.Session.Policy.Name(o.Path)
	}
	// The ancestor directories of a project or a home that lies in /tmp must stay the host's.
	in.hasAncestors = in.Dir != "/tmp" && o.Stat().Mode&unix.S_ISVTX == 0
	return in, nil
}

// findTarget chooses the lasting directory that was asked for, or else a temporary directory.
// It leaves the target empty if the session can write neither.
func (r *room) findTarget(in *private, asked Private) (err error) {
	if asked.Store != "" {
		o := resolve.Finder(r.FindVisible).Describe(string(asked.Store))
		if o != nil && o.IsDir() && (!r.IsChild() || r.Parent.Session.Policy.CanWrite(o.Path)) {
			in.Target, in.Lasts = o.Path, true
			return nil
		}
		in.wouldLast = r.Request.DryRun && !r.IsChild()
		if asked.IsTyped && !r.Request.DryRun {
			why := "there is no place to keep it"
			if r.IsChild() {
				why = "the parent session has no place to keep it"
			}
			r.Warnf("the private %s ends with this session, since %s", asked.Dir, why)
		}
	}
	in.Target, err = r.PlaceTempDir("-" + strconv.Itoa(len(r.private)))
	return err
}

// adviserOf suggests a private directory in place of write access to one of the home's dot-directories, where tools
// keep their state. It does so if the session has private directories already, or if the dot-directory is yet to be
// made, which no grant could allow.
func (r *room) adviserOf(s *session.Session) func(esauth.Operation, *event.Event, string) esauth.Flag {
	findHome := sync.OnceValue(func() string { return resolve.Canonical(string(r.Outermost().Request.Home)) })
	return func(op esauth.Operation, e *event.Event, lacking string) (flag esauth.Flag) {
		if op == esauth.Connect || s.Learning || isSideFile(s.Policy, e.Object.Path, "") {
			return flag
		}
		o, home := e.Object, findHome()
		rest, isDotted := strings.CutPrefix(o.Path, home+"/.")
		name, _, isBeneath := strings.Cut(rest, "/")
		isDir := isBeneath || o.IsDir() || op == esauth.Create && e.Change.Kind == unix.S_IFDIR
		// What is granted shows through, and would still not be writable.
		isGranted := s.Policy.Reach(o.Path).Root != nil || s.Parent != nil && s.Parent.Policy.Reach(o.Path).Root != nil
		if isDotted && isDir && !isGranted && (s.Policy.Mapper != nil || lacking == home) {
			flag = esauth.Flag{Name: "--private", Value: home + "/." + name}
		}
		return flag
	}
}
