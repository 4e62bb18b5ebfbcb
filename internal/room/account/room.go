// Package account gives a name to a user whom only a directory service knows. A session cannot reach that service.
package account

import "github.com/contain/contain/internal/core/job"

// Settings has no field. The room reads nothing until a session opens /etc/passwd or /etc/group.
type Settings struct{}

type room struct{ job.Base }

// Open implements job.Settings. The outermost session's room serves the whole tree.
func (*Settings) Open(j *job.Job) (job.Room, error) {
	if j.IsChild() {
		return nil, nil
	}
	return room{job.Base{Job: j}}, nil
}
