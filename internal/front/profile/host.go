package profile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/option"
)

// host is this machine as one run sees it, and which parts of it to trust.
type host struct {
	Run
	home  string // canonical
	root  string // the project's, canonical
	cache string // this project's; empty without a home
	// writable is what this run can change. suspect adds what earlier runs are
	// likely to have had: the project and contain's caches. Both are canonical.
	writable, suspect []string
	projects          []string // what is writable by the user's own word, and not by a built-in profile's
	values            map[string][]string
	expansion         expansion
	copies            map[string]string // of settings files: their texts, by name
	copied            []string          // the files that those were made from
	private           []string          // the directories that the profiles make private
	seeded            []Seed            // of directories, whether or not their sources exist
	warnings          []option.Message
}

func newHost(run Run) *host {
	h := &host{Run: run, values: map[string][]string{}, copies: map[string]string{}}
	h.home, h.Project = resolve.Canonical(project.Home()), resolve.Canonical(h.Project)
	h.root = project.Root(h.Project)
	if base := project.Caches(); base != "" {
		h.cache = filepath.Join(base, project.Key(h.root))
	}
	// Inside a session a look at these would be reported, and nothing found there could widen the grant.
	for _, base := range []string{project.Caches(), project.States()} {
		if base != "" && !h.InSession {
			h.suspect = append(h.suspect, resolve.Canonical(base))
		}
	}
	for _, start := range []string{h.Project, resolve.Canonical(h.Dir)} {
		// Every enclosing repository counts, since a planted .git could hide an outer one.
		for dir := start; dir != filepath.Dir(dir) && !resolve.Within(h.home, dir); dir = filepath.Dir(dir) {
			if dir == start || exists(dir+"/.git") {
				h.suspect = append(h.suspect, dir)
			}
		}
	}
	h.writable = writablePaths(run.Grant.Facets())
	h.projects = slices.Clone(h.writable)
	h.suspect = slices.Concat(h.suspect, h.writable, writablePaths(run.Parent.Facets()))
	return h
}

func (h *host) warnf(format string, args ...any) {
	h.warnings = append(h.warnings, option.Sprintf(format, args...))
}

// noteWritable takes a profile's entry. The entry's faults are reported later, when it is loaded.
func (h *host) noteWritable(text string) {
	if !strings.HasPrefix(text, "fs:rw:") {
		return
	}
	specs, _ := substitute(text, withoutEmptyVariables(h.lookupStated))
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

// beyondParent returns a path facet that the parent session lacks, or "". The launcher warns of other kinds of facet.
func (h *host) beyondParent(facets []grant.Facet) string {
	outers := h.Parent.Facets()
	for _, facet := range facets {
		covers := func(outer grant.Facet) bool {
			return outer.Kind() == grant.FS && (outer.Mode() == grant.ReadWrite || facet.Mode() != grant.ReadWrite) &&
				resolve.Within(resolve.Canonical(facet.Path()), resolve.Canonical(outer.Path()))
		}
		isPath := len(outers) > 0 && facet.Kind() == grant.FS
		if isPath && !h.Parent.Covers(grant.New(facet)) && !slices.ContainsFunc(outers, covers) {
			return facet.String()
		}
	}
	return ""
}

// isSuspect reports whether a contained program may have chosen what a path holds.
func (h *host) isSuspect(path string) bool { return touches(path, h.suspect) }

// touches reports whether a file, or a symlink in its path, lies in one of the trees.
func touches(path string, trees []string) bool {
	o := resolve.Describe(path)
	return o == nil || slices.ContainsFunc(trees, func(tree string) bool {
		return resolve.Within(o.Path, tree) || linkIn(o, tree) != ""
	})
}

// plantedLink returns a symlink in an object's path that leads out of a tree which sessions can write, or "".
func (h *host) plantedLink(o *resolve.Object) string {
	if len(o.Symlinks) == 0 {
		return "" // the usual case, and a profile may have thousands of trees
	}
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

// placeCacheInSession gives a child session a temporary cache, if its parent cannot write a cache that a profile needs.
func (h *host) placeCacheInSession(sources []*Source) {
	isLacking := func(entry item) bool {
		name, inCache := strings.CutPrefix(entry.text, "fs:rw:${cache}")
		return inCache && !canMake(h.cache+name)
	}
	lacksOne := func(s *Source) bool { return slices.ContainsFunc(s.document.create, isLacking) }
	if h.InSession && slices.ContainsFunc(sources, lacksOne) && canMake(os.TempDir()) {
		h.cache = filepath.Join(os.TempDir(), "contain-caches", project.Key(h.root))
	}
}

// canMake reports whether the nearest directory that exists, at or above a path, can be written.
func canMake(path string) bool {
	for filepath.IsAbs(path) && !exists(path) && path != "/" {
		path = filepath.Dir(path)
	}
	return unix.Access(path, unix.W_OK) == nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// underHome returns "" if there is no home directory.
func underHome(path string) string { return project.Beneath(project.Home(), path) }

func xdgConfig() string { return project.EnvDir("XDG_CONFIG_HOME", ".config") }
