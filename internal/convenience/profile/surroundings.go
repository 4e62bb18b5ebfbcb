package profile

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"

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

// Seed is a cache, and the user's own that it is filled from.
type Seed struct {
	Dir, Source string
	Lists       bool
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
	for _, entry := range d.seeds {
		seeds, err := s.host.seedsOf(entry.text)
		if err != nil {
			return entry.fault(err)
		}
		for _, seed := range seeds {
			if info, err := os.Stat(seed.Source); err == nil && info.IsDir() {
				own.Seeds = append(own.Seeds, seed)
			} else if touches(filepath.Dir(seed.Dir), s.host.writable) && !s.host.isDiverted(filepath.Dir(seed.Dir)) {
				s.firstCopies = append(s.firstCopies, seed)
			}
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
	paths, err := substitute(text, h.lookup)
	for i := 0; err == nil && i < len(paths); i++ {
		paths[i], err = Absolute(paths[i], h.Dir)
	}
	return paths, err
}

func (h *host) seedsOf(text string) (seeds []Seed, err error) {
	dir, source, hasArrow := strings.Cut(text, " <- ")
	if !hasArrow {
		return nil, errors.New(`a seed is written "DIR <- SOURCE", or "DIR <- SOURCE/*" if the directories in SOURCE may be listed`)
	}
	source, lists := strings.CutSuffix(source, "/*")
	dirs, dirErr := h.paths(dir)
	sources, sourceErr := h.paths(source)
	for _, dir := range dirs {
		for _, source := range sources {
			if exists(source) && !h.isDiverted(source) {
				seeds = append(seeds, Seed{Dir: dir, Source: source, Lists: lists})
				break
			}
		}
	}
	return seeds, errors.Join(dirErr, sourceErr)
}
