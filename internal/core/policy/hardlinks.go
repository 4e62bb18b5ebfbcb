package policy

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// Hardlinks says what may be done with a file that also has a name outside the grant.
type Hardlinks string

// The settings, from strictest to loosest. The zero value means DenyLinks.
const (
	DenyLinks  Hardlinks = "deny"
	ReadLinks  Hardlinks = "read"
	AllowLinks Hardlinks = "allow"
)

func ParseHardlinks(text string) (Hardlinks, error) {
	if h := Hardlinks(text); h == DenyLinks || h == ReadLinks || h == AllowLinks {
		return h, nil
	}
	return "", fmt.Errorf("hardlinks must be deny, read or allow, not %q", text)
}

// LinkedAccess returns the access that the setting leaves to such a file.
func LinkedAccess(h Hardlinks) Access {
	switch h {
	case AllowLinks:
		return WriteAccess
	case ReadLinks:
		return ReadAccess
	}
	return NoAccess
}

func Looser(a, b Hardlinks) Hardlinks {
	if LinkedAccess(b) > LinkedAccess(a) {
		return b
	}
	return a
}

// ProgramTrees are where the system keeps programs and libraries. Packages
// link files freely in them, so reading there is exempt from the link rule.
var ProgramTrees = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"}

func inProgramTree(canonical string) bool {
	return slices.ContainsFunc(ProgramTrees, func(tree string) bool { return resolve.Within(canonical, tree) })
}

// isInstalled reports whether a path is among a tool's read-only files, which conda and pnpm link from their caches.
// Reading such files is exempt from the link rule. A repository is never an installation.
func (p *Policy) isInstalled(canonical string) bool {
	root := p.Reach(canonical).Root
	return root != nil && root.Role.IsTools() && root.Access == ReadAccess && !strings.Contains(root.Path+"/", ".git/")
}

// LinkedOutside reports whether the access must be refused because the file
// has another name, where that access is not granted or is excluded.
func (p *Policy) LinkedOutside(o *resolve.Object, access Access) bool {
	st := o.Stat()
	hasOtherNames := st.Links > 1 || o.Unlinked && st.Links > 0
	switch {
	case !hasOtherNames || o.Stored != "" || o.IsDir() || st.Is(unix.S_IFLNK) || LinkedAccess(p.Hardlinks) >= access:
		return false
	case p.Exclusions == nil && p.Reach("/").Allows(access): // no name can be outside
		return false
	}
	isPublic := st.Mode&0o666 == 0o444
	if access == ReadAccess && (isPublic || p.programs[o.Path] || inProgramTree(o.Path) || p.isInstalled(o.Path)) {
		return false
	}
	return !p.links.AllWithin(granted{p, access}, o.Path, st)
}

// granted is the paths to which a policy gives some access.
type granted struct {
	policy *Policy
	access Access
}

func (g granted) Includes(canonical string) bool {
	covers := func(x Exclusion) bool { return x.Covers(canonical, g.access == WriteAccess) }
	return g.policy.Reach(canonical).Allows(g.access) && !slices.ContainsFunc(g.policy.Exclusions, covers)
}

// NoteName records the names that a linked file has and is about to get.
func (p *Policy) NoteName(id resolve.ID, names ...string) { p.links.Hint(id, names...) }

// linkRoots returns where the other names of a file are looked for.
func (p *Policy) linkRoots() (paths []string) {
	isSearched := func(r *Root) bool { return r != nil && (r.Access == WriteAccess || !inProgramTree(r.Path)) }
	for _, root := range p.Now().Roots {
		if isSearched(root) && (root.Path == "/" || !isSearched(p.Reach(resolve.Dir(root.Path)).Root)) {
			paths = append(paths, root.Path)
		}
	}
	return paths
}
