package launcher

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/environ"
)

func (c *Cmd) request(isDry bool) (*job.Request, error) {
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return nil, err
	}
	detail := map[Detail]event.Detail{DetailDefault: event.Decisions, DetailAll: event.Everything, DetailDenials: event.Denials, DetailReport: event.Denials}
	if c.Detail < DetailDefault || c.Detail > DetailReport {
		return nil, fmt.Errorf("unknown level of detail %d", c.Detail)
	}
	req := &job.Request{
		Argv: c.Args, Env: c.Environ(), Dir: job.Text(dir), Chdir: c.Dir != "",
		SearchPath: job.Text(cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")),
		Home:       job.Text(os.Getenv("HOME")),
		TempBase:   job.Text(os.TempDir()),
		Facets:     facetsOf(policy.OriginGrant, c.Grant, c.Profiles),
		TempDir:    c.TempDir, ReadPrograms: c.ReadPrograms, Timeout: c.Timeout,
		Hardlinks: cmp.Or(c.Hardlinks, HardlinksDeny),
		Mode:      cmp.Or(c.Mode, ModeDefault),
		Detail:    detail[c.Detail],
	}
	if !supervisor.InSession() {
		req.Reserved, req.Unreadable = project.Reserved()
	}
	if err := c.addDescriptors(req); err != nil {
		return nil, err
	}
	return req, converter{c, newRooms()}.addRooms(req, isDry)
}

func facetsOf(origin string, g grant.Grant, profiles []Profile) []job.Facets {
	facets := []job.Facets{job.FacetsOf(g, policy.RoleTyped, origin, false)}
	for _, p := range profiles {
		facets = append(facets, job.FacetsOf(p.Grant, p.role(), p.origin(p.Name), true))
	}
	return facets
}

func (c converter) addChildren(req *job.Request) {
	children := c.Children
	if children == nil {
		return
	}
	req.NarrowChildren, req.Children = true, facetsOf(policy.OriginChildren, children.Grant, children.Profiles)
	c.rooms.Hosts.AddChildrensDomains(children.Domains)
	c.rooms.Live.ChildrenFollow = children.Follow
	if system == "linux" {
		c.rooms.Children.Env = append(slices.Clone(children.Withhold), environ.List(children.Env).Deduplicated()...)
		return
	}
	// On macOS only the command can hand variables down.
	req.Env = job.Texts(environ.List(slices.Concat(children.Env, req.Env)).Deduplicated())
	if req.Mac.MayShare = children.isBundles; children.Withhold != nil && !req.Mac.MayShare {
		c.warnf("on macOS the programs that the command starts get its variables, secrets included")
	}
}

// firstExtra is the descriptor that the first of ExtraFiles becomes.
const firstExtra = 3

func (c *Cmd) addDescriptors(req *job.Request) error {
	for i, file := range c.ExtraFiles {
		if file == nil {
			continue
		}
		if _, err := file.Stat(); err != nil {
			return fmt.Errorf("cannot pass descriptor %d: %w", firstExtra+i, syscall.EBADF)
		} else if isTerminal(file) {
			return fmt.Errorf("cannot pass descriptor %d: it is a terminal, which the command could read or reconfigure; pty:on gives it its own", firstExtra+i)
		}
		req.Descriptors = append(req.Descriptors, firstExtra+i)
	}
	return nil
}
