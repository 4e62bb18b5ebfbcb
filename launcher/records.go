package launcher

import (
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/lib/option"
)

// Records returns the records so far, unless OnRecord is set. After Wait they are complete.
func (c *Cmd) Records() []esauth.Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.records)
}

// Warnings returns the warnings so far, unless OnWarning is set.
func (c *Cmd) Warnings() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.warnings)
}

func (c *Cmd) record(r esauth.Record) {
	c.annotate(&r)
	if r.Type == esauth.StartRecord && c.session == "" {
		c.session = r.Session
	} else if r.Type == esauth.EndRecord && r.Session == c.session {
		c.ending = r.Ending
	}
	if c.server != nil {
		c.server.Add(r)
	}
	switch {
	case c.Detail == DetailDenials && r.Observation.Routine:
	case c.Detail == DetailNone && r.Type == esauth.DecisionRecord:
	default:
		deliver(c, r, c.OnRecord, &c.records)
	}
}

func (c *Cmd) annotate(r *esauth.Record) {
	if c.sieve != nil {
		c.sieve.Mark(r)
	}
	if c.Annotate != nil {
		c.Annotate(r)
	}
}

func (c *Cmd) warn(m option.Message) { deliver(c, c.wording(m), c.OnWarning, &c.warnings) }

func (c *Cmd) warnf(format string, args ...any) { c.warn(option.Sprintf(format, args...)) }

func deliver[T any](c *Cmd, value T, callback func(T), collected *[]T) {
	if callback != nil {
		c.delivering.Lock()
		defer c.delivering.Unlock()
		callback(value)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	*collected = append(*collected, value)
}
