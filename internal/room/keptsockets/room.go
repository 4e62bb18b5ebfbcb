// Package keptsockets serves a host that refuses pidfd_getfd, as Docker does, so that the supervisor cannot copy a
// caller's socket. The supervisor makes each socket instead, and keeps a copy until the socket connects or listens.
// From then on a copy would keep the socket open after the caller has closed it.
package keptsockets

import "github.com/contain/contain/internal/core/job"

// Settings has no field, since the host asks for the room.
type Settings struct{}

type room struct{ job.Base }

// Open implements job.Settings. The outermost session's room serves the whole tree.
func (*Settings) Open(j *job.Job) (job.Room, error) {
	if j.IsChild() || !j.Host.NoDescriptorCopies {
		return nil, nil
	}
	return room{job.Base{Job: j}}, nil
}
