package overlay

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/room/overlay/held"
	"github.com/contain/contain/session"
)

// holding is an outermost session's store, which the first session in it that holds or masks anything opens.
type holding struct {
	open func() (*held.Store, error)
	use  *os.File
}

// attachLayer gives a session its layer. Without a layer, the guards refuse what they would hold or mask.
func (r *room) attachLayer(s *session.Session) {
	shared := session.State[holding](s.Outermost())
	if s.Parent == nil {
		shared.open = sync.OnceValues(func() (*held.Store, error) { return r.openStore(shared) })
	}
	if s.Policy.Holders() == nil || r.IsOnMac() || !r.IsChild() && r.Request.Mode == plan.Learn || shared.open == nil {
		return
	}
	if store, err := shared.open(); err == nil {
		s.Policy.Layer = r.newLayer(s, store)
	} else if s.Policy.Holder != nil {
		r.Warnf("what would be held is protected, and what would be masked is hidden, "+
			"since there is no place to keep them: %v", err)
	}
}

func (r *room) openStore(shared *holding) (store *held.Store, err error) {
	dir := string(r.settings.Held)
	if dir == "" {
		return nil, errors.New("set HOME or XDG_STATE_HOME")
	} else if r.Request.DryRun {
		return held.Peek(dir), nil
	} else if store, err = held.Open(dir); err != nil {
		return nil, err
	}
	shared.use, err = store.Use()
	return store, err
}

// Begin lets the kernel load a held program. Each other open is performed, so the rule allows nothing else.
func (r *room) Begin(s *session.Session) error {
	l, hasLayer := s.Policy.Layer.(*layer)
	if !hasLayer || l.isDry || landlock.Ruleset(s) < 0 {
		return nil
	}
	tree, err := resolve.OpenDir(held.TreeOf(l.Dir))
	if err == nil {
		defer unix.Close(tree)
		const access = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE
		err = landlock.AddRule(landlock.Ruleset(s), tree, access)
	}
	if err != nil {
		return fmt.Errorf("add a Landlock rule for the held files: %w", err)
	}
	return nil
}

func (r *room) Close() {
	if !r.IsChild() && r.Session != nil {
		_ = session.State[holding](r.Session).use.Close() // there may be none
	}
}
