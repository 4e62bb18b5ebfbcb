package job

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/scratch"
)

// tempDirs are the directories that end with the session.
type tempDirs struct {
	base    string // canonical, once it has been looked for; "" if the session can have none
	isKnown bool
	// The job makes the placed directories. If this process is killed, the guardian removes the others too.
	placed, others  []string
	made            []*scratch.Dir
	dismissGuardian func()
}

func (j *Job) placeOwnTempDir() (err error) {
	if j.Request.TempDir {
		j.TempDir, err = j.PlaceTempDir("")
	}
	if j.TempDir != "" {
		j.GrantPath(policy.WriteAccess, j.TempDir, policy.RoleTemporary, policy.OriginTemp)
	}
	return err
}

// PlaceTempDir is for a room's Open. It returns the path of a directory that is made before the grant is anchored,
// and ends with the session. It returns "" if the parent session has no place for such a directory.
func (j *Job) PlaceTempDir(suffix string) (string, error) {
	t := &j.temporary
	if !t.isKnown {
		base, err := j.Find(j.tempBase())
		if err != nil {
			return "", j.tempDirError(err)
		}
		base.Close()
		t.base, t.isKnown = base.Path, true
		if j.IsChild() && !j.Parent.Session.Policy.CanWrite(t.base) {
			j.Warnf("there is no temporary directory: the parent session cannot write %q", j.tempBase())
			t.base = ""
		}
	}
	if t.base == "" {
		return "", nil
	}
	dir := filepath.Join(t.base, scratch.Name(j.ID+suffix))
	j.AddTempDir(dir)
	return dir, nil
}

// AddTempDir is PlaceTempDir for a caller that has chosen the canonical path.
func (j *Job) AddTempDir(canonical string) {
	j.temporary.placed = append(j.temporary.placed, canonical)
}

// RemoveIfKilled is for a directory that a room makes and removes itself.
func (j *Job) RemoveIfKilled(canonical string) {
	j.temporary.others = append(j.temporary.others, canonical)
}

// TempDirs returns the directories that the job has made.
func (j *Job) TempDirs() []string { return j.temporary.placed }

func (j *Job) tempBase() string {
	if j.IsChild() && j.Parent.TempDir != "" {
		return j.Parent.TempDir
	}
	return string(j.Request.TempBase)
}

func (j *Job) tempDirError(err error) error {
	const advice = "set TMPDIR to one that is writable"
	return fmt.Errorf("cannot make a temporary directory in %q (%s): %w", j.tempBase(), advice, err)
}

func (j *Job) makeTempDirs() (err error) {
	t := &j.temporary
	if j.StartGuardian != nil {
		if t.dismissGuardian, err = j.StartGuardian(j.ID, slices.Concat(t.others, t.placed)); err != nil {
			return err
		}
	}
	for _, dir := range t.placed {
		made, err := scratch.Make(dir)
		if err != nil {
			return j.tempDirError(err)
		}
		t.made = append(t.made, made)
	}
	return nil
}

func (t *tempDirs) remove() {
	for _, dir := range t.made {
		_ = dir.Remove()
	}
	if t.dismissGuardian != nil {
		t.dismissGuardian()
	}
}
