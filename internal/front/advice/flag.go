package advice

import (
	"slices"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/front/report"
)

// Flag is one of contain's flags. Value is empty if it takes none.
type Flag struct{ Name, Value string }

const (
	GrantFlag     = "--grant"
	PrivateFlag   = "--private"
	LoopbackFlag  = "--loopback"
	HardlinksFlag = "--hardlinks"
	ProfileFlag   = "-p"
	childrenFlag  = "--children"
	projectFlag   = "-P"
	proxyFlag     = "--proxy"
	envFlag       = "-e"
	keepFlag      = "--keep-fd"
	unguardFlag   = "--unguard"
)

// FlagsOf pairs the flags of a record with their values.
func FlagsOf(words []string) (flags []Flag) {
	for ; len(words) >= 2; words = words[2:] {
		flags = append(flags, Flag{words[0], words[1]})
	}
	return flags
}

func hasFlag(flags []Flag, name string) bool {
	return slices.ContainsFunc(flags, func(f Flag) bool { return f.Name == name })
}

// Facet returns what a flag grants, or the zero Facet.
func (f Flag) Facet() grant.Facet {
	if f.Name == GrantFlag || f.Name == childrenFlag {
		if facets, _ := grant.ParseSpec(f.Value); len(facets) == 1 {
			return facets[0]
		}
	}
	return grant.Facet{}
}

// quote writes flags for a shell.
func quote(flags ...Flag) string { return report.QuoteAll(wordsOf(flags)) }

func wordsOf(flags []Flag) []string {
	words := []string{}
	for _, f := range flags {
		words = append(words, f.Name)
		if f.Value != "" {
			words = append(words, f.Value)
		}
	}
	return words
}

// fewest drops each flag that repeats another, or that a wider one includes.
func fewest(flags []Flag) (kept []Flag) {
	facets := map[string][]grant.Facet{}
	for _, f := range flags {
		if facet := f.Facet(); facet != (grant.Facet{}) {
			facets[f.Name] = append(facets[f.Name], facet)
		}
	}
	widest := map[Flag]bool{}
	for name, all := range facets {
		for _, facet := range grant.New(all...).Facets() {
			widest[Flag{name, facet.String()}] = true
		}
	}
	for _, f := range flags {
		facet := f.Facet()
		if !slices.Contains(kept, f) && (facet == grant.Facet{} || widest[Flag{f.Name, facet.String()}]) {
			kept = append(kept, f)
		}
	}
	return kept
}
