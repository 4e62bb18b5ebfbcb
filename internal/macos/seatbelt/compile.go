package seatbelt

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Input is what a profile is made from. Its paths are canonical.
type Input struct {
	Policy *policy.Policy
	// Programs are the files that may start without exec:full. See [Programs].
	Programs []string
	// Terminal is the pty that was made for the command, if one was.
	Terminal string
	// Streams are the files behind the standard streams, which fstat must reach.
	Streams []string
	// RelayPort is where the relay listens, if it does.
	RelayPort int
	// Preferences are the domains that may be read.
	Preferences []string
	// Tag, if set, marks the session's denials in the system's log.
	Tag string
}

// Compile returns a profile that denies whatever the policy does not allow. A net
// facet that Seatbelt cannot express adds nothing; it is left to the relay, or the planner refuses it.
func Compile(in Input) (*Profile, error) {
	w := &writer{numbers: map[string]int{}}
	if in.Tag != "" {
		w.logged = " (with message " + w.name(in.Tag) + ")"
	}
	w.write(code(strings.Replace(string(baseline), "(deny default)", "(deny default"+string(w.logged)+")", 1)))
	readable := w.rootFilters(outermost(in.Policy, policy.ReadAccess))

	w.write("\n; Reading.\n")
	w.rule("allow file-read* file-test-existence file-map-executable file-clone", readable...)
	visible := slices.Concat(crossable(in.Policy), in.Streams)
	w.rule("allow file-read-metadata file-test-existence", w.literals(visible...)...)

	w.write("\n; Writing, and Unix sockets.\n")
	w.writing(outermost(in.Policy, policy.WriteAccess))

	w.write("\n; Programs.\n")
	if in.Policy.Grant.Covers(grant.MustParse("exec:full")) {
		w.rule("allow process-exec*", readable...)
	} else {
		unreadable := func(file string) bool { return !in.Policy.Reach(file).Allows(policy.ReadAccess) }
		w.rule("allow process-exec*", w.literals(slices.DeleteFunc(slices.Clone(in.Programs), unreadable)...)...)
	}

	w.write("\n; Terminals.\n" + noTerminals)
	if in.Policy.PTY() {
		w.write(newTerminals)
		if in.Terminal != "" {
			w.rule("allow "+useTerminal, w.literals(in.Terminal)...)
		}
	}
	w.write(noTyping)

	w.write("\n; Network.\n")
	w.network(in.Policy, in.RelayPort)
	if in.Preferences != nil {
		w.write("\n; Preferences.\n" + preferenceServices)
	}
	for _, domain := range in.Preferences {
		w.rule("allow user-preference-read", "(preference-domain "+w.name(domain)+")")
	}
	w.guards(in.Policy)
	if w.err != nil {
		return nil, w.err
	}
	return &Profile{Text: w.text.String(), Paths: w.paths}, nil
}

// outermost returns the roots that give an access, less those inside another that does.
func outermost(p *policy.Policy, access policy.Access) (roots []*policy.Root) {
	seen := map[string]bool{}
	for _, root := range p.Roots {
		isInner := root.Path != "/" && p.Reach(resolve.Dir(root.Path)).Allows(access)
		if !root.IsShm && root.Access >= access && !isInner && !seen[root.Path] {
			seen[root.Path], roots = true, append(roots, root)
		}
	}
	return roots
}

func (w *writer) rootFilters(roots []*policy.Root) (filters []code) {
	for _, root := range roots {
		kind := code("literal")
		if root.Anchor.IsDir() {
			kind = "subpath"
		}
		filters = append(filters, w.pathFilter(kind, root.Path))
	}
	return filters
}

func (w *writer) writing(roots []*policy.Root) {
	var trees, files, devices, sockets, tops []code
	for i, filter := range w.rootFilters(roots) {
		switch st := roots[i].Anchor.Stat(); {
		case st.Is(unix.S_IFCHR) || st.Is(unix.S_IFBLK):
			devices = append(devices, filter)
			continue
		case st.Is(unix.S_IFDIR):
			trees = append(trees, filter)
		case st.Is(unix.S_IFSOCK):
			sockets = append(sockets, filter)
			fallthrough
		default:
			files = append(files, filter)
		}
		tops = append(tops, w.literals(roots[i].Path)...)
	}
	w.rule("allow file-write* file-link network-bind network-inbound network-outbound", trees...)
	w.rule("allow file-write*", files...)
	w.rule("allow file-write-data", devices...)
	w.rule("allow network-outbound", sockets...)
	// A root's name belongs to its parent. Were it replaced by a symlink, the next run would grant the target.
	w.rule("deny file-write-create file-write-unlink", tops...)
}

// hosts are the only two that Seatbelt knows.
var hosts = map[policy.HostKind]code{policy.Loopback: "localhost", policy.AnyHost: "*"}

func (w *writer) network(p *policy.Policy, relayPort int) {
	if !p.HasNet() {
		return
	}
	w.write(internetSockets)
	var outbound, inbound []code
	if relayPort != 0 {
		outbound = append(outbound, code(fmt.Sprintf(`(remote tcp "localhost:%d")`, relayPort)))
	}
	for _, facet := range p.Grant.Facets() {
		host, port := hosts[policy.HostOf(facet)], code("*")
		if number := facet.Endpoint().Port; number != 0 {
			port = code(strconv.Itoa(int(number)))
		}
		switch {
		case host == "":
		case facet.Mode() == grant.Listen:
			inbound = append(inbound, code(fmt.Sprintf(`(local tcp "%s:%s")`, host, port)))
		case host == "*" && p.Diverted.All: // the facet would reach the proxy
		default:
			// Never a "local" filter, which would match every destination.
			outbound = append(outbound, code(fmt.Sprintf(`(remote tcp "%s:%s")`, host, port)))
		}
	}
	w.rule("allow network-outbound", outbound...)
	w.rule("allow network-bind network-inbound", inbound...)
	if p.ReachesAnyHost() || relayPort != 0 {
		w.write(certificateServices)
	}
	if p.ReachesAnyHost() && !p.Diverted.All {
		w.write(nameServices)
	}
	if p.UsesHostsResolver() {
		w.write(openNetwork)
	}
}

// crossable returns, in order, the paths that are visible without being granted:
// the ancestor directories of the roots, and the symlinks by which the user named the roots.
func crossable(p *policy.Policy) (paths []string) {
	var visit func(n *policy.Node, dir string)
	visit = func(n *policy.Node, dir string) {
		for _, name := range n.Names() {
			if child := dir + "/" + name; p.Reach(child).Root == nil {
				paths = append(paths, child)
				visit(n.Child(name), child)
			}
		}
	}
	visit(p.Top(), "")
	slices.Sort(paths)
	return paths
}
