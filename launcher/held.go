package launcher

import (
	"errors"
	"path/filepath"

	"github.com/contain/contain/internal/front/accept"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/option"
)

// Accept publishes the project's held changes, or those at and beneath some paths, once the command has finished.
// Relative paths start from Dir. It also copies a named path out of a private directory. It asks nobody, even if
// another session of the project is running. A change that would lose a secret or leave a placeholder, and a version
// that was set aside, stay held. The error names each of those, and the others are published all the same.
func (c *Cmd) Accept(paths ...string) error { return c.settleHeld(accept.Request{}, paths) }

// Discard drops the project's held changes, or those at and beneath some paths, once the command has finished.
func (c *Cmd) Discard(paths ...string) error {
	return c.settleHeld(accept.Request{Discards: true}, paths)
}

func (c *Cmd) settleHeld(r accept.Request, paths []string) error {
	if r.Root = c.heldRoot; c.ProcessState == nil || r.Root == "" {
		return errors.New("launcher: the command must have run to its end, outside any session")
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return err
	}
	if r.Paths, err = changes.Spellings(paths, dir); err != nil {
		return err
	}
	var all []error
	for _, failure := range accept.Run(r) {
		all = append(all, errors.New(option.Of(failure).WithFields))
	}
	return errors.Join(all...)
}

// labelHeld lets contain cache name the project of a store, which a run makes only if it holds or masks anything.
func (c *Cmd) labelHeld() {
	if c.heldRoot != "" && project.Held() != "" {
		_ = project.NoteUse(project.Held(), c.heldRoot)
	}
}
