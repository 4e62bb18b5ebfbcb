package supervisor

import (
	"os/signal"
	"syscall"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/macos/sandbox"
)

// mac is the supervisor of one session. Seatbelt lets none nest in it.
type mac struct{ *sandbox.Sandbox }

func openHost(req *job.Request, client Client) (host, error) {
	s, err := sandbox.Open(thisMac(), req, client.Record, client.Warn)
	if err != nil {
		return nil, err
	}
	return mac{s}, nil
}

func (m mac) start(relay *terminal.Relay) (process, error) {
	p, err := m.Start(relay)
	if err != nil {
		return nil, err
	}
	if m.HasClient() {
		mustKeepAnswering = true
		// Only now, or the command would inherit it.
		signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU)
	}
	return p, nil
}

// Probe finds out what this machine can enforce, as far as can be told without
// starting a process.
func Probe() plan.Host { return sandbox.Probe(thisMac()) }

// Guard is the life of a guardian.
func Guard(args []string) { sandbox.Guard(processes, args) }
