// Package limits caps the memory, processes and processor time of sessions: by a control group if one can be had, and
// otherwise by sampling.
package limits
