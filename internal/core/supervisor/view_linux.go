package supervisor

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/room/view"
	"github.com/contain/contain/session"
)

func sharedMemoryOf(sessionID string) string {
	return path.Join(resolve.SharedMemory, scratch.Name(sessionID))
}

func isDirectory(fd int) bool {
	st, _ := resolve.Fstat(fd)
	return st.Is(unix.S_IFDIR)
}

func buildView(j *job.Job) (*view.View, error) {
	return view.Build(j.Session.Policy, resolve.Canonical(string(j.Request.Dir)), sharedMemoryOf(j.Session.ID))
}

// admitSkeleton gives a session's layer rules for what the skeleton serves, since those are other inodes than the host's.
func (v *service) admitSkeleton(s *session.Session) error {
	if v.view == nil {
		return nil
	}
	var served []string
	if s.Parent == nil {
		// All that is mounted is in this session's grant, and the skeleton asks before it opens anything.
		if err := landlock.AllowReading(s, v.view.Root.Top, false); err != nil {
			return err
		}
	} else if s.Policy.NeedsResolver() {
		served = policy.ResolverFiles
	}
	for _, entry := range s.Policy.Entries {
		// The rule above runs no program, and the system's files have none.
		if name := entry.Facet.Path(); name != "" && v.view.Serves(name) && (s.Parent != nil || entry.Origin != policy.OriginSystem) {
			served = append(served, name)
		}
	}
	for _, name := range served {
		handle, err := v.view.Open(name)
		if err != nil {
			continue // it has gone
		}
		if id, _ := resolve.Identify(handle); v.view.IsSkeleton(id) {
			err = landlock.AllowReading(s, handle, true)
		}
		if _ = unix.Close(handle); err != nil {
			return err
		}
	}
	return nil
}

func (h *outermost) whileIdle(stop func()) { h.view.WhileIdle(stop) }
