package children

import (
	"fmt"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/linux/trace"
	"github.com/contain/contain/session"
)

func (r *room) Attach(s *session.Session) error {
	if !s.IsChildren() {
		hooks := seccomp.HooksOf(s)
		hooks.Narrower, hooks.Calls = r, append(hooks.Calls, r.addCalls)
	}
	return nil
}

// Step implements seccomp.Narrower.
func (r *room) Step(to *session.Session, label uint64) trace.Step {
	editEnv := r.editEnv
	if len(r.ChildrenEnv) == 0 {
		editEnv = nil
	}
	return func(i *trace.Image) error {
		if err := narrow(i, to, label, editEnv); err != nil {
			return fmt.Errorf("the program cannot be narrowed: %w", err)
		}
		return nil
	}
}
