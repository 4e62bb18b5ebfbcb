package profile

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
)

// host is this machine as one run sees it, and which parts of it to believe.
type host struct {
	Setting
	home  string // canonical
	cache string // this project's; empty without a home
	// writable is what this run can change. suspect adds what earlier runs are
	// likely to have had: the project and contain's caches. Both are canonical.
	writable, suspect []string
	projects          []string // what is writable by the user's own word, and not by a built-in profile's
	values            map[string][]string
	copies            map[string]string // of settings files: their texts, by name
	copied            []string          // the files that those were made from
	warnings          []string
}

func newHost(setting Setting) *host {
	h := &host{Setting: setting, home: resolve.Canonical(underHome("")), values: map[string][]string{}, copies: map[string]string{}}
	h.Project = resolve.Canonical(h.Project)
	if base := envDir("XDG_CACHE_HOME", ".cache"); base != "" {
		name := strings.Map(plainRune, filepath.Base(h.Project))
		sum := sha256.Sum256([]byte(h.Project))
		h.cache = fmt.Sprintf("%s/contain/%.40s-%x", base, name, sum[:12])
		h.suspect = append(h.suspect, resolve.Canonical(base+"/contain"))
	}
	for _, start := range []string{h.Project, resolve.Canonical(h.Dir)} {
		// Every enclosing repository counts, since a planted .git could hide an outer one.
		for dir := start; dir != filepath.Dir(dir) && !resolve.Within(h.home, dir); dir = filepath.Dir(dir) {
			if dir == start || exists(dir+"/.git") {
				h.suspect = append(h.suspect, dir)
			}
		}
	}
	h.writable = writablePaths(setting.Grant.Facets())
	h.projects = slices.Clone(h.writable)
	h.suspect = slices.Concat(h.suspect, h.writable, writablePaths(setting.Parent.Facets()))
	return h
}

// plainRune keeps a cache's name free of what tools take for a separator.
func plainRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// noteWritable takes a profile's entry. Its faults are reported when it is loaded.
func (h *host) noteWritable(text string) {
	if !strings.HasPrefix(text, "fs:rw:") {
		return
	}
	specs, _ := substitute(text, h.lookupStated)
	for _, spec := range specs {
		facets, _ := Expand(spec, h.Dir)
		if len(facets) == 1 && !h.isDiverted(facets[0].Path()) {
			paths := writablePaths(facets)
			h.writable, h.suspect = append(h.writable, paths...), append(h.suspect, paths...)
		}
	}
}

func (h *host) isDiverted(path string) bool {
	o := resolve.Describe(path)
	return o == nil || h.plantedLink(o) != ""
}

func writablePaths(facets []grant.Facet) (paths []string) {
	for _, facet := range facets {
		if facet.Kind() == grant.FS && facet.Mode() == grant.ReadWrite {
			paths = append(paths, resolve.Canonical(facet.Path()))
		}
	}
	return paths
}

// beyondParent returns a path facet that the parent will withhold, or "". The
// launcher warns of the other kinds.
func (h *host) beyondParent(facets []grant.Facet) string {
	held := h.Parent.Facets()
	for _, facet := range facets {
		covers := func(outer grant.Facet) bool {
			return outer.Kind() == grant.FS && (outer.Mode() == grant.ReadWrite || facet.Mode() != grant.ReadWrite) &&
				resolve.Within(resolve.Canonical(facet.Path()), resolve.Canonical(outer.Path()))
		}
		if len(held) > 0 && facet.Kind() == grant.FS && !h.Parent.Covers(grant.New(facet)) && !slices.ContainsFunc(held, covers) {
			return facet.String()
		}
	}
	return ""
}

// isSuspect reports whether a contained program may have chosen what a path holds.
func (h *host) isSuspect(path string) bool { return touches(path, h.suspect) }

// touches reports whether a file, or a symlink on the way to it, lies in one of the trees.
func touches(path string, trees []string) bool {
	o := resolve.Describe(path)
	return o == nil || slices.ContainsFunc(trees, func(tree string) bool {
		return resolve.Within(o.Path, tree) || linkIn(o, tree) != ""
	})
}

// plantedLink returns a symlink on the way to an object that leads out of a
// tree where a contained program could have made it, or "".
func (h *host) plantedLink(o *resolve.Object) string {
	for _, tree := range h.suspect {
		if link := linkIn(o, tree); link != "" && !resolve.Within(o.Path, tree) {
			return link
		}
	}
	return ""
}

func linkIn(o *resolve.Object, tree string) string {
	for _, link := range o.Symlinks {
		if resolve.Within(link, tree) {
			return link
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// underHome returns "" if there is no home directory.
func underHome(path string) string {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, path)
	}
	return ""
}

// envDir returns the directory that a variable names, or else one in the home
// directory. A relative value would point into the project, and is ignored.
func envDir(variable, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	} else if fallback == "" {
		return ""
	}
	return underHome(fallback)
}

func xdgConfig() string { return envDir("XDG_CONFIG_HOME", ".config") }
