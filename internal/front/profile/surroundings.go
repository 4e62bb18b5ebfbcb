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

func (s *Set) addSettings(source *Source) error {
	d, own := source.document, Settings{Name: source.Name, Limits: source.document.limits, Loopback: source.document.loopback, Live: source.document.live, Journal: source.document.journal}
	for _, entry := range d.private {
		dirs, err := s.host.paths(entry.text)
		if err != nil {
			return entry.fault(err)
		}
		own.Private = append(own.Private, dirs...)
	}
	s.host.private = append(s.host.private, own.Private...)
	for _, entry := range d.seeds {
		seeds, err := s.host.seedsOf(entry.text)
		if err != nil {
			return entry.fault(err)
		}
		for _, seed := range seeds {
			s.addSeed(&own, seed)
		}
	}
	for _, entry := range d.preferences {
		own.Preferences = append(own.Preferences, entry.text)
	}
	if err := s.addNetwork(&own, d); err != nil {
		return err
	}
	if !reflect.DeepEqual(own, Settings{Name: source.Name}) {
		s.Settings = append(s.Settings, own)
	}
	return nil
}

// paths returns the absolute paths that a text stands for.
func (h *host) paths(text string) ([]string, error) {
	paths, err := substitute(text, withoutEmptyVariables(h.lookup))
	for i := 0; err == nil && i < len(paths); i++ {
		paths[i], err = Absolute(paths[i], h.Dir)
	}
	return paths, err
}
