package accept

import (
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/room/overlay/held"
)

// The Go API cannot force, so its callers are pointed to the command.
var force = option.Name{Flag: "--force", Field: "contain accept --force"}

// judge puts the real values back in an item's text, and says why the item must not be published.
func (it *Item) judge(s *held.Store, isForced bool) error {
	if err := cmp.Or(it.Real.Err, it.Own.Err); err != nil && it.Mask != "" {
		return fmt.Errorf("its secrets cannot be checked: %w", err)
	}
	losses := it.restore()
	if it.Mask != "" && it.Own.Kind() == unix.S_IFREG {
		if donor := s.Donor(it.Path, it.Mask, it.Text); donor != "" {
			losses = append(losses, "it looks like a copy of "+donor+
				", but would keep its own secrets, so make such a copy outside")
		}
	}
	if it.IsSetAside {
		losses = append([]string{"this version was set aside, and would replace a later one"}, losses...)
	}
	if losses == nil || isForced {
		return nil
	}
	return option.Errorf("%s; %s accepts it all the same", strings.Join(losses, "; "), force)
}

// restore returns what publishing would lose, in words that name keys and no value.
func (it *Item) restore() (losses []string) {
	var dropped, left []string
	real := ""
	if it.Real.Kind() == unix.S_IFREG {
		real = it.Real.Text
	}
	switch it.restored = it.Text; {
	case it.Mask == "":
		return nil
	case it.Own.Kind() != unix.S_IFREG:
		if dropped = it.Shown.Names; dropped == nil {
			dropped = []string{"the whole file"}
		}
	case it.Text == it.Shown.Text && real != "":
		it.restored = real
		return nil
	default:
		it.restored, dropped, left = mask.Restore(it.Mask, real, it.Text)
	}
	if it.Shown.Index != "" {
		losses = append(losses, "the session saw the version in git's index, and not your uncommitted changes")
	}
	// A value that the session could read is one that it has removed knowingly.
	if it.Shown.IsMasked && dropped != nil {
		losses = append(losses, "it would drop the real value of "+strings.Join(dropped, ", "))
	}
	if left != nil {
		losses = append(losses, "it would leave a placeholder in "+strings.Join(left, ", ")+
			" (a value comes back only under its own key in its own file, so make such a change outside)")
	}
	return losses
}
