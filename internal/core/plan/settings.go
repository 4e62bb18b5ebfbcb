package plan

import (
	"errors"

	"github.com/contain/contain/internal/core/policy"
)

// planSettings refuses the settings that the traps cannot give.
func (p *Plan) planSettings(own *policy.Policy) error {
	switch {
	case len(own.StandIns) > 0 && !p.Traps.Any:
		return errors.New("--private needs the authorizer, so it cannot go with --kernel-only")
	case own.Loopback && !p.Traps.Any:
		return errors.New("--loopback needs the authorizer, so it cannot go with --kernel-only")
	case !p.Traps.Any && (own.Domains != nil || own.Secrets != nil || own.Proxy != nil):
		return errors.New("--domain, --proxy and --secret need the authorizer, so they cannot go with --kernel-only")
	case len(own.StandIns) > 0 && !p.Traps.Stat && p.View:
		return errors.New("this session can have no private directory, since the outermost one's mount view is fixed; leave out --fast there")
	case len(own.StandIns) > 0 && !p.Traps.Stat:
		return errors.New("this session can have no private directory, since the outermost one runs with --fast and has none; leave out --fast there")
	}
	return nil
}

func (p *Plan) planDarwinSettings(own *policy.Policy) error {
	if len(own.StandIns) > 0 {
		return errors.New("macOS cannot put one directory in the place of another, so --private is refused")
	}
	if own.Limits != (policy.Limits{}) {
		return errors.New("macOS has no way to cap a process tree, so --memory, --processes and --cpus are refused")
	}
	if own.Loopback {
		p.Lack("connections to its own servers", "on macOS --loopback only lets the session listen; to connect to itself it needs net:connect:localhost:PORT")
	}
	return nil
}
