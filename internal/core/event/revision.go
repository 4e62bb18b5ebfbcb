package event

import "sync/atomic"

// Revisions tell a call whether the user changed the grant while it was being handled. Such a call has seen some of the
// old grant and some of the new, and so its denial may be true of neither.
type Revisions struct{ latest atomic.Pointer[Revision] }

// Revision is one state of the grant. The nil Revision is that of the launch.
type Revision struct {
	isPartial bool
	complete  chan struct{}
}

// Now returns the state of the grant, for a later call of Since.
func (all *Revisions) Now() *Revision { return all.latest.Load() }

// Begin precedes a change of the grant, and end follows it. Changes must not overlap.
func (all *Revisions) Begin() (end func()) {
	complete := make(chan struct{})
	all.latest.Store(&Revision{isPartial: true, complete: complete})
	return func() {
		all.latest.Store(&Revision{complete: complete})
		close(complete)
	}
}

// Since returns nil if the grant has stood still since then. Otherwise its channel is closed once the change is made.
func (all *Revisions) Since(then *Revision) <-chan struct{} {
	now := all.Now()
	if now == nil || now == then && !now.isPartial {
		return nil
	}
	return now.complete
}
