package launcher

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/project"
)

// details has the supervisor's level for each of the caller's. The launcher drops the records that are not wanted.
var details = map[Detail]event.Detail{
	DetailDefault: event.Decisions, DetailAll: event.Everything,
	DetailDenials: event.Denials, DetailReport: event.Denials,
}

// request returns what the supervisor is asked for. Unless isDry is set, it makes the directories that last.
func (c *Cmd) request(isDry bool) (*job.Request, error) {
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return nil, err
	}
	if c.Detail < DetailDefault || c.Detail > DetailReport {
		return nil, fmt.Errorf("unknown level of detail %d", c.Detail)
	}
	rooms, inSession := newRooms(), supervisor.InSession()
	req := &job.Request{
		Argv: c.Args, Env: c.Environ(), Dir: job.Text(dir), Chdir: c.Dir != "",
		SearchPath: job.Text(cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")),
		Home:       job.Text(os.Getenv("HOME")),
		TempBase:   job.Text(os.TempDir()),
		Facets:     facetsOf(policy.OriginGrant, c.Grant, c.Profiles),
		TempDir:    c.TempDir, ReadPrograms: c.ReadPrograms, Timeout: c.Timeout,
		Hardlinks: cmp.Or(c.Hardlinks, HardlinksDeny),
		Mode:      cmp.Or(c.Mode, ModeDefault),
		Detail:    details[c.Detail],
		Rooms:     rooms,
	}
	if !inSession {
		req.Reserved, req.Unreadable = project.Reserved()
	}
	if err := c.addDescriptors(req); err != nil {
		return nil, err
	}
	return req, converter{Cmd: c, req: req, rooms: rooms, isDry: isDry, inSession: inSession}.addRooms()
}

func facetsOf(origin string, g grant.Grant, profiles []Profile) []job.Facets {
	facets := []job.Facets{job.FacetsOf(g, policy.RoleTyped, origin, false)}
	for _, p := range profiles {
		facets = append(facets, job.FacetsOf(p.Grant, p.role(), p.origin(p.Name), true))
	}
	return facets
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
			return fmt.Errorf("cannot pass descriptor %d: it is a terminal, "+
				"which the command could read or reconfigure; pty:on gives it its own", firstExtra+i)
		}
		req.Descriptors = append(req.Descriptors, firstExtra+i)
	}
	return nil
}
