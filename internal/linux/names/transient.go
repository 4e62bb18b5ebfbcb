package names

import "github.com/hashicorp/golang-lru/v2/simplelru"

const (
	// Numbers run up to 127.127.255.255 before they are used again. So a placeholder address that has been
	// forgotten stands for nothing, and not for another name.
	firstTransient, lastTransient = maxPermanent + 1, (128-77)<<16 - 1
	// maxTransient other names must be used before a name is forgotten.
	maxTransient = 16384
)

// transient numbers the names that were used lately.
type transient struct {
	numbers *simplelru.LRU[string, int] // nil until the first name
	names   map[int]string
	last    int
}

func (t *transient) numberOf(name string) int {
	if t.numbers == nil {
		t.names = map[int]string{}
		t.numbers, _ = simplelru.NewLRU(maxTransient, func(_ string, number int) { delete(t.names, number) })
	}
	if number, isKnown := t.numbers.Get(name); isKnown {
		return number
	}
	for {
		t.last++
		if t.last < firstTransient || t.last > lastTransient {
			t.last = firstTransient
		}
		if _, isTaken := t.names[t.last]; !isTaken {
			t.names[t.last] = name
			t.numbers.Add(name, t.last)
			return t.last
		}
	}
}

// nameOf returns "" for a number that is not in use.
func (t *transient) nameOf(number int) string {
	name := t.names[number]
	if name != "" {
		t.numbers.Get(name) // counts as a use
	}
	return name
}
