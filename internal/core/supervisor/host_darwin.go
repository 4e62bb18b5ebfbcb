package supervisor

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/endpointsecurity"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/macos/sandbox"
)

// mac is the supervisor of one session. Seatbelt allows no nested session.
type mac struct{ *sandbox.Sandbox }

func (mac) whileIdle(stop func()) { stop() }

func openHost(req *job.Request, client Client) (host, error) {
	s, err := sandbox.Open(thisMac(), req, client.Record, client.Warn)
	if err != nil {
		return nil, err
	}
	return mac{s}, nil
}

func (m mac) Preview() job.Preview { return m.Job().Preview() }

func (m mac) Change(c job.Change) (esauth.Change, error) { return m.Job().Widen(c) }

func (m mac) start(relay *terminal.Relay) (process, error) {
	p, err := m.Start(relay)
	if err != nil {
		return nil, err
	}
	if m.HasClient() {
		mustKeepAnswering = true
		// The signals are ignored only now, or the command would inherit that.
		signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU)
	}
	return p, nil
}

// Probe finds out what this machine can enforce, as far as can be told without starting a process.
func Probe() plan.Host { return sandbox.Probe(thisMac()) }

// InSession reports whether this process could start a child session, which on macOS none can.
func InSession() bool { return false }

// ServeAsGuardian is the life of a guardian.
func ServeAsGuardian(args []string) { sandbox.ServeAsGuardian(processes, args) }

const sandboxExec = "/usr/bin/sandbox-exec"

func thisMac() sandbox.System {
	return sandbox.System{
		Launcher: sandboxExec, Log: "/usr/bin/log", UserDirs: userDirs(),
		NoSeatbelt: whyNoSeatbelt(), Connect: connect, Processes: processes, PathOf: resolve.PathOf,
		GuardianEnv: []string{wire.RoleVariable + "=" + wire.GuardianRole},
	}
}

// userDirs asks confstr for the user's temporary, cache and general directories. It returns all or none.
func userDirs() (dirs []string) {
	const userDir, tempDir, cacheDir = 65536, 65537, 65538
	address, err := purego.Dlsym(purego.RTLD_DEFAULT, "confstr")
	if err != nil {
		return nil
	}
	var confstr func(name int32, buffer []byte, size uintptr) uintptr
	purego.RegisterFunc(&confstr, address)
	for _, name := range []int32{tempDir, cacheDir, userDir} {
		buffer := make([]byte, unix.PathMax)
		if confstr(name, buffer, uintptr(len(buffer))) == 0 {
			return nil
		}
		dirs = append(dirs, unix.ByteSliceToString(buffer))
	}
	return dirs
}

func whyNoSeatbelt() string {
	// With no operation, sandbox_check says whether a process has a profile. Should a release lack the function,
	// sandbox-exec still refuses to apply a second profile.
	if check, err := purego.Dlsym(purego.RTLD_DEFAULT, "sandbox_check"); err == nil {
		if confined, _, _ := purego.SyscallN(check, uintptr(os.Getpid()), 0, 0); int32(confined) == 1 {
			return "this process is in a sandbox already, and Seatbelt profiles do not nest"
		}
	}
	if err := unix.Access(sandboxExec, unix.X_OK); err != nil {
		return sandboxExec + " cannot be run (" + err.Error() + ")"
	}
	return ""
}

func connect(a *esauth.Authorizer, fatal func(error)) (sandbox.Client, error) {
	source, err := endpointsecurity.Open(endpointsecurity.Config{Authorizer: a, Fatal: fatal})
	if err != nil {
		return sandbox.Client{}, err
	}
	abilities := source.Abilities()
	return sandbox.Client{Source: source, Descendants: abilities.Descendants, FailClosed: abilities.FailClosed}, nil
}

func processes() (entries []sandbox.Entry, err error) {
	const zombie = 5 // SZOMB
	table, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range table {
		pid := int(table[i].Proc.P_pid)
		if pid <= 1 || table[i].Proc.P_stat == zombie {
			continue // to getsid and kill, 0 means the caller
		}
		if session, err := unix.Getsid(pid); err == nil {
			entries = append(entries, sandbox.Entry{PID: pid, Parent: int(table[i].Eproc.Ppid), Session: session})
		}
	}
	return entries, err
}
