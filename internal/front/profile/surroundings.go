package profile

import (
	"reflect"

	"github.com/contain/contain/internal/core/policy"
)

// Settings is what one profile has beside its facets and guards, without those that it includes.
type Settings struct {
	Name                    string
	Private                 []string
	Loopback, Live, Journal bool
	Seeds                   []Seed
	Domains                 []string
	Secrets                 []Secret
	Preferences             []string
	Limits                  policy.Limits
	Proxy                   string
}

func (b *builder) addSettings(d *document) error {
	for _, entry := range d.preferences {
		b.own.Preferences = append(b.own.Preferences, entry.text)
	}
	err := runSteps(
		step{d.private, b.addPrivate},
		step{d.seeds, b.addSeeds}, // after the private directories, in which a seed may lie
		step{d.domains, b.addDomain},
		step{d.secrets, b.addSecrets},
		step{d.probes, b.addProbes},
	)
	if !reflect.DeepEqual(b.own, Settings{Name: b.own.Name}) {
		b.Settings = append(b.Settings, b.own)
	}
	return err
}

func (b *builder) addPrivate(entry item) error {
	dirs, err := b.host.paths(entry.text)
	b.own.Private, b.host.private = append(b.own.Private, dirs...), append(b.host.private, dirs...)
	return err
}

// paths returns the absolute paths that a text stands for.
func (h *host) paths(text string) ([]string, error) {
	paths, err := substitute(text, withoutEmptyVariables(h.lookup))
	for i := 0; err == nil && i < len(paths); i++ {
		paths[i], err = Absolute(paths[i], h.Dir)
	}
	return paths, err
}
