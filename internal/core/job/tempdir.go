package job

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/contain/contain/internal/core/scratch"
)

// makeTempDirs makes the temporary directory, and the stores that end with the session.
func (j *Job) makeTempDirs(id string) error {
	base := string(j.Request.TempBase)
	if outer := j.setting.Parent; outer != nil && outer.TempDir != "" {
		base = outer.TempDir
	} else if j.setting.UserDirs != nil {
		base = j.setting.UserDirs[0]
	}
	failure := func(err error) error {
		return fmt.Errorf("cannot make a temporary directory in %q (set TMPDIR to one that is writable): %w", base, err)
	}
	dirs, err := j.placeTempDirs(base, id)
	if err != nil {
		return failure(err)
	}
	if j.setting.Guard != nil {
		if err := j.setting.Guard(id, dirs); err != nil {
			return err
		}
	}
	for _, dir := range dirs {
		made, err := scratch.Make(dir)
		if err != nil {
			return failure(err)
		}
		j.temporary = append(j.temporary, made)
	}
	return nil
}

func (j *Job) placeTempDirs(base, id string) (dirs []string, err error) {
	needsPlace := func(in private) bool { return in.isTemporary }
	needsTrust := j.Request.Secrets != nil && j.setting.Parent == nil
	if outer := j.setting.Parent; outer != nil {
		j.TrustDir = outer.TrustDir
	}
	if !j.Request.TempDir && !needsTrust && !slices.ContainsFunc(j.private, needsPlace) {
		return nil, nil
	}
	parent, err := j.setting.Find(base)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if outer := j.setting.Parent; outer != nil && !outer.Session.Policy.CanWrite(parent.Path) {
		j.warnf("there is no temporary directory: the parent session cannot write %q", base)
		j.private = slices.DeleteFunc(j.private, needsPlace)
		return nil, nil
	}
	if j.Request.TempDir {
		j.TempDir = filepath.Join(parent.Path, scratch.Name(id))
		dirs = append(dirs, j.TempDir)
	}
	if j.Request.TempDir && j.setting.UserDirs != nil {
		dirs = append(dirs, j.placeUserDirs(id)...)
	}
	if needsTrust {
		j.TrustDir = filepath.Join(parent.Path, scratch.Name(id+"-trust"))
		dirs = append(dirs, j.TrustDir)
	}
	for i := range j.private {
		if in := &j.private[i]; in.isTemporary {
			in.Store = filepath.Join(parent.Path, scratch.Name(id+"-"+strconv.Itoa(i)))
			dirs = append(dirs, in.Store)
		}
	}
	return dirs, nil
}
