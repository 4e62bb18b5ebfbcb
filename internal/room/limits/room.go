// Package limits caps the memory, processes and processor time of sessions: by a control group if one can be had, and
// otherwise by sampling.
package limits

import (
	"maps"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/option"
)

var (
	optionMemory    = option.Name{Flag: "--memory", Field: "Memory"}
	optionProcesses = option.Name{Flag: "--processes", Field: "Processes"}
	optionCPUs      = option.Name{Flag: "--cpus", Field: "CPUs"}
)

// Origin labels the facet by which a session reads its control group.
const Origin = "limits"

// SamplingWarning starts the warning that no control group enforces a limit.
const SamplingWarning = "limits are held by sampling"

// Settings are a session's limits.
type Settings struct {
	Limits Limits `json:",omitzero"`
	// Origins has the origin of each limit, by the limit's name.
	Origins map[string]job.Text `json:",omitempty"`
}

// Lower lowers the limits, and notes the origin of each that changes.
func (s *Settings) Lower(limits Limits, from job.Source) {
	before := maps.Collect(s.Limits.All)
	s.Limits = s.Limits.Lower(limits)
	for name, value := range s.Limits.All {
		if s.Origins == nil {
			s.Origins = map[string]job.Text{}
		}
		if value != before[name] {
			s.Origins[name] = from.Origin
		}
	}
}

// Open implements job.Settings. A child session may be under the limits of its ancestors.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	switch err := s.Limits.Check(); {
	case err != nil:
		return nil, err
	case s.Limits == Limits{} && !j.IsChild(), j.FixedPlan != nil: // a fixed plan only answers a question
		return nil, nil
	case j.IsOnMac():
		return nil, option.Errorf("macOS has no way to cap a process tree, so %s, %s and %s are refused",
			optionMemory, optionProcesses, optionCPUs)
	}
	return open(s, j), nil
}
