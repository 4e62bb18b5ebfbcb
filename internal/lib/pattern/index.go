package pattern

import (
	"path"
	"strings"
	"sync"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/contain/contain/internal/core/resolve"
)

// Index finds the globs that cover a path. A glob is filed under its last component or, if the last has a wildcard,
// under its directory's name, so that a lookup costs a few comparisons for each name in the path.
type Index struct {
	mu    sync.RWMutex
	named map[string][]*indexed // by folded name
	in    map[string][]*indexed // by the folded name of their directory
	wild  []*indexed
	known map[globKey]bool
	all   []Glob
}

type globKey struct {
	kind       Kind
	list       int
	base, rest string
	skipsFiles bool
}

type indexed struct {
	Glob
	rest, foldedBase string
	// head and tail are the folded text before and after the wildcards of the last component.
	head, tail string
}

// Match is a glob, with the path or ancestor directory that the glob matches.
type Match struct {
	*Glob
	Path string
}

func (x *Index) Add(g Glob) {
	entry := &indexed{Glob: g, rest: strings.Join(g.Rest, "/"), foldedBase: Fold(g.Base)}
	if g.Base == "/" && g.Rest == nil {
		entry.Rest, entry.rest = []string{"*"}, "*"
	}
	key := globKey{g.Rule.Kind, g.Rule.List, g.Base, entry.rest, g.SkipsFiles}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.known[key] {
		return
	} else if x.known == nil {
		x.known, x.named, x.in = map[globKey]bool{}, map[string][]*indexed{}, map[string][]*indexed{}
	}
	x.known[key], x.all = true, append(x.all, g)

	name, isLiteral := path.Base(g.Base), true
	if entry.rest != "" {
		name, isLiteral = literalOf(path.Base(entry.rest))
	}
	if isLiteral {
		x.named[Fold(name)] = append(x.named[Fold(name)], entry)
		return
	}
	last := Fold(path.Base(entry.rest))
	entry.head, entry.tail = last[:strings.IndexAny(last, `*?[\`)], last[strings.LastIndexAny(last, `*?]\`)+1:]
	if dir := Fold(path.Base(g.Base)); len(g.Rest) == 1 && len(g.Base) > 1 {
		x.in[dir] = append(x.in[dir], entry)
	} else {
		x.wild = append(x.wild, entry)
	}
}

// Find returns the matches of a canonical path, outermost first.
func (x *Index) Find(canonical string, isRegular bool) (found []Match) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.known == nil {
		return nil
	}
	for end, dir := 0, ""; end < len(canonical)-1; {
		name, _, _ := strings.Cut(canonical[end+1:], "/")
		end += 1 + len(name)
		prefix, folded := canonical[:end], Fold(name)
		try := func(g *indexed) {
			if (!g.SkipsFiles || !isRegular || prefix != canonical) && g.matches(prefix) {
				found = append(found, Match{&g.Glob, prefix})
			}
		}
		for _, g := range x.named[folded] {
			try(g)
		}
		for _, list := range [][]*indexed{x.in[dir], x.wild} {
			for _, g := range list {
				if strings.HasSuffix(folded, g.tail) && strings.HasPrefix(folded, g.head) {
					try(g)
				}
			}
		}
		dir = folded
	}
	return found
}

func (x *Index) Globs() []Glob {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.all[:len(x.all):len(x.all)]
}

func (g *indexed) matches(canonical string) bool {
	if g.Base != "" && !strings.HasPrefix(Fold(canonical), g.foldedBase) {
		return false
	}
	return matchPath(g.Base, g.rest, canonical) ||
		matchPath(g.foldedBase, Fold(g.rest), Fold(canonical)) && ignoresCase(canonical)
}

func matchPath(base, rest, canonical string) bool {
	switch {
	case base == "":
		return doublestar.MatchUnvalidated(rest, path.Base(canonical))
	case rest == "" || canonical == base:
		return rest == "" && canonical == base
	}
	return resolve.Within(canonical, base) &&
		doublestar.MatchUnvalidated(rest, strings.TrimPrefix(canonical[len(base):], "/"))
}

// Fold gives one spelling to all the names that a filesystem may take for the same.
func Fold(name string) string {
	for i := range len(name) {
		if name[i] >= 0x80 {
			return strings.ToLower(strings.ToUpper(norm.NFD.String(name)))
		}
	}
	return strings.ToLower(name)
}

// ignoresCase reports whether the nearest existing part of a path can also be looked up in another case. Few
// filesystems report case folding, least of all those that a container shares with its host.
func ignoresCase(canonical string) bool {
	swapCase := func(r rune) rune {
		if unicode.IsUpper(r) {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}
	for name := canonical; name != "/"; name = resolve.Dir(name) {
		other := path.Join(resolve.Dir(name), strings.Map(swapCase, path.Base(name)))
		if st, err := resolve.Lstat(name); err == nil && other != name {
			twin, err := resolve.Lstat(other)
			// The inodes are not compared, because FUSE may give each spelling its own number.
			return err == nil && twin.Changed == st.Changed && twin.Mode == st.Mode
		}
	}
	return false
}
