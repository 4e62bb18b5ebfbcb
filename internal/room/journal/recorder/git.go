package recorder

import (
	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
)

// carried is what one of git's files meant before a change.
type carried struct {
	gitstate.Carrier
	// before is nil if the file could not be read.
	before *gitstate.Snapshot
}

// carrierAt returns nil for nearly every path. It gives the state of an index the digest of its entries.
func (r *Recorder) carrierAt(p Path, s *disk.State) *carried {
	if r.isUndo || p.IsUnseen || s.IsDir() {
		return nil
	}
	carrier, isCarrier := gitstate.CarrierOf(p.Name)
	if !isCarrier {
		return nil
	}
	// The facts of an earlier change must come first in the log.
	for _, u := range r.allUnsettled() {
		if u.carried != nil && u != r.byName[p.Name] {
			r.settle([]*unsettled{u}, urgently)
		}
	}
	c := &carried{Carrier: carrier}
	c.before = c.read(p.Name, s)
	return c
}

func (c *carried) read(from string, s *disk.State) *gitstate.Snapshot {
	snapshot, err := c.Read(from)
	if err != nil {
		return nil
	} else if c.Name == "index" && s.IsFile() {
		s.Facts = snapshot.Digest()
	}
	return snapshot
}

// stepsTo returns what changes when the carrier gets the contents of a file, which has the state s.
func (c *carried) stepsTo(from string, s *disk.State) []format.Step {
	if c == nil {
		return nil
	}
	after := c.read(from, s)
	if c.before == nil || after == nil {
		return []format.Step{{Op: format.Git, Path: disk.Name(c.Dir)}}
	}
	return format.GitSteps(c.Dir, gitstate.Diff(c.before, after))
}
