package sockets

// generationSize sockets must be noted before an earlier one can be forgotten.
const generationSize = 8192

// generations keeps a value for each of the latest sockets. Closing one is never trapped, so only age removes it.
type generations[V any] struct{ recent, older map[uint64]V }

func (g *generations[V]) set(key uint64, value V) {
	if g.recent == nil || len(g.recent) == generationSize {
		g.older, g.recent = g.recent, map[uint64]V{}
	}
	g.recent[key] = value
}

func (g *generations[V]) get(key uint64) (value V, found bool) {
	if value, found = g.recent[key]; !found {
		value, found = g.older[key]
	}
	return value, found
}

func (g *generations[V]) isEmpty() bool { return g.recent == nil }
