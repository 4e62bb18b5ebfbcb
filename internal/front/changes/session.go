package changes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/lib/sidequery"
	"github.com/contain/contain/internal/room/journal/channel"
	"github.com/contain/contain/internal/room/journal/store"
	"github.com/contain/contain/internal/room/journal/undo"
)

// This file has what can be done with one session that is named by its id.

// Checkpoint marks a point in the session that this process is in. From outside it marks one in the running session
// whose id has a prefix or, with none, in the project's.
func Checkpoint(id, root, name string) (number int, err error) {
	if supervisor.InSession() {
		if id != "" {
			return 0, errors.New("a session can mark a checkpoint only in itself, so --session is for the user")
		}
		if number, err = channel.CheckpointOwn(name); errors.Is(err, sidequery.ErrNoAnswer) {
			err = fmt.Errorf("%w: it keeps no journal, as it would with -P or --journal", sidequery.ErrNoAnswer)
		}
		return number, err
	}
	stores := []store.Store{storeOf(root)}
	if id != "" {
		stores = append(stores, allStores()...)
	}
	for _, s := range stores {
		ids, err := channel.Sessions(s)
		ids = slices.DeleteFunc(ids, func(each string) bool { return !strings.HasPrefix(each, id) })
		switch {
		case err != nil:
			return 0, err
		case len(ids) == 1:
			return channel.Checkpoint(s, ids[0], name)
		case len(ids) > 1:
			return 0, fmt.Errorf("several sessions are running; choose one with --session: %s", strings.Join(ids, ", "))
		}
	}
	if id != "" {
		return 0, fmt.Errorf("no running session with a journal has an id that starts with %q", id)
	}
	return 0, fmt.Errorf("no session with a journal is running in %s", root)
}

// OfSession lists all the changes of a session, which has no journal if it has changed nothing.
func OfSession(id string) ([]*Change, error) {
	j, err := Find(id)
	if errors.Is(err, ErrNoJournal) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	o, err := undo.Read(j)
	if err != nil {
		return nil, err
	}
	l, err := List(o, undo.Stretch{})
	if err != nil {
		return nil, err
	}
	return l.Changes, nil
}

// Restore undoes or redoes a session's changes at and beneath some paths. Its error names each conflict.
func Restore(id string, isRedo bool, paths []string) error {
	j, err := Find(id)
	if errors.Is(err, ErrNoJournal) && !isRedo {
		return nil // the session has changed nothing
	} else if err != nil {
		return err
	}
	result, err := Undo(context.Background(), j, undo.Options{IsRedo: isRedo, Paths: paths})
	if err != nil {
		return err
	}
	for _, o := range result.Outcomes {
		if o.Trouble != nil && o.Trouble.IsConflict {
			name := o.Path + map[bool]string{true: " (held)"}[o.IsHeld]
			err = errors.Join(err, fmt.Errorf("%s is kept: %s", name, o.Trouble.Reason))
		}
	}
	if result.IsRefused {
		return fmt.Errorf("nothing was changed, because of a conflict: %w", err)
	}
	return err
}
