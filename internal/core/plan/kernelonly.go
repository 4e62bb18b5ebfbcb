package plan

import (
	"errors"
	"fmt"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/linux/landlock"
)

// giveUpAuthorizer closes or names all that only the authorizer holds, and
// refuses a grant that cannot be had without it.
func (p *Plan) giveUpAuthorizer(abi landlock.ABI, wanted Wanted) error {
	if wanted.Children {
		return errors.New("--children needs the authorizer, so it cannot go with --kernel-only")
	}
	if wanted.Socket != "" {
		return fmt.Errorf("granting the Unix socket %q needs the authorizer, so it cannot go with --kernel-only", wanted.Socket)
	}
	everything := grant.MustParse("exec:full", "net:connect:*", "net:listen:*").Facets()
	for _, facet := range wanted.Grant.Facets() {
		for _, whole := range everything {
			if whole.Covers(facet) && !wanted.Grant.Covers(grant.New(whole)) {
				return fmt.Errorf("%q needs the authorizer; --kernel-only can grant %s or none of it", facet, whole)
			}
		}
	}

	const linked = "denials are not explained; hard links that were already there and the other end of a pipe are not held"
	p.hold(Kernel, linked+", nor is /proc, beyond other processes' memory, environment and descriptors", esauth.Read)
	p.hold(Kernel, "/proc can be listed", esauth.DirectoryEnumerate)
	p.hold(Kernel, linked+memoryFiles, esauth.Write)
	p.hold(Nobody, "", esauth.MetadataRead, esauth.Open)
	p.hold(Nobody, "modes and times; changing owners, attributes, flags and set-id bits is closed", esauth.MetadataWrite)
	p.hold(Kernel, "all programs or none", esauth.Execute)
	p.hold(Kernel, "all hosts or none; Unix sockets are closed", esauth.Connect)
	p.hold(Kernel, "all addresses or none; net:connect:* lets UDP ports be bound", esauth.Listen)
	p.hold(Kernel, "no new ptys", esauth.PTY)
	unheld := "metadata reads, changes of mode and times, hard links that were already there, the other end of a pipe, " +
		"reads of /proc (what ps shows)"
	closed := "Unix sockets, /dev/shm, new ptys, System V objects, changes of owner or attributes, " +
		"other processes' priorities and limits, reopening a stream that is an ungranted file"
	if !wanted.Grant.Covers(grant.MustParse("exec:full")) {
		closed += ", the env of a #! line"
	}
	if abi < landlock.Scopes {
		p.hold(Nobody, "", esauth.Signal)
		unheld += ", signals to your other processes"
	}
	if abi < landlock.Truncate {
		closed += ", truncate by path"
	}
	p.Warnings = []string{
		"--kernel-only does not enforce: " + unheld,
		"--kernel-only closes outright: " + closed + "; denials are neither explained nor recorded",
	}
	return nil
}
