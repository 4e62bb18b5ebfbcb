package job

import (
	"fmt"
	"path/filepath"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/scratch"
)

func (j *Job) makeTempDir(id string) (err error) {
	base := string(j.Request.TempBase)
	if outer := j.setting.Parent; outer != nil && outer.TempDir != "" {
		base = outer.TempDir
	}
	failure := func(err error) error {
		return fmt.Errorf("cannot make a temporary directory in %q (set TMPDIR to one that is writable): %w", base, err)
	}
	if j.Request.TempDir {
		if j.TempDir, err = j.placeTempDir(base, id); err != nil {
			return failure(err)
		}
	}
	if j.setting.Guard != nil {
		if err := j.setting.Guard(id, j.TempDir); err != nil {
			return err
		}
	}
	if j.TempDir != "" {
		if j.temp, err = scratch.Make(j.TempDir); err != nil {
			return failure(err)
		}
	}
	return nil
}

// placeTempDir returns "" if the session can have none.
func (j *Job) placeTempDir(base, id string) (string, error) {
	dir, err := j.setting.Find(base)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	if outer := j.setting.Parent; outer != nil && !outer.Session.Policy.Reach(dir.Path).Allows(policy.WriteAccess) {
		j.warnf("there is no temporary directory: the parent session cannot write %q", base)
		return "", nil
	}
	return filepath.Join(dir.Path, scratch.Name(id)), nil
}
