package profile

import (
	"errors"
	"fmt"
)

// expansion is what a run's variables have cost so far. Each entry's cost is bounded, but entries can be many.
type expansion struct {
	uses     int
	size     int // of the values
	lists    int // uses that gave several values, and so multiplied an entry
	searches int // programs and files that were looked for
}

func (e *expansion) check() error {
	const maxUses, maxSize, maxLists, maxSearches = 1 << 16, 4 << 20, 256, 4096
	switch {
	case e.uses > maxUses:
		return fmt.Errorf("a run may use variables %d times", maxUses)
	case e.size > maxSize:
		return errors.New("the variables of a run may give 4 MiB of text")
	case e.lists > maxLists:
		return fmt.Errorf("a run may use variables that have several values %d times", maxLists)
	case e.searches > maxSearches:
		return fmt.Errorf("the variables of a run may look for %d names", maxSearches)
	}
	return nil
}

// count adds one use of a variable.
func (e *expansion) count(values []string) ([]string, error) {
	e.uses++
	for _, value := range values {
		e.size += len(value)
	}
	if len(values) > 1 {
		e.lists++
	}
	return values, e.check()
}
