package sandbox

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/room/relay"
	"github.com/contain/contain/internal/test/seatbelttest"
)

const roleVariable = "SANDBOX_TEST_ROLE"

// TestMain lets the test binary play the other processes of a launch.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "-p":
		syscall.Exit(standInForSandboxExec(os.Args[1:]))
	case os.Getenv(wire.RoleVariable) == relay.Role:
		_ = relay.Serve()
		syscall.Exit(0)
	case os.Getenv(roleVariable) == "guardian":
		ServeAsGuardian(linuxProcesses, os.Args[1:])
		syscall.Exit(0)
	case os.Getenv(roleVariable) == "supervisor":
		if err := supervise(os.Args[1]); err != nil {
			panic(err)
		}
		syscall.Exit(0)
	}
	m.Run()
}

// standInForSandboxExec reads the profile, and becomes the command if the
// profile lets that start. It confines nothing afterwards.
func standInForSandboxExec(args []string) int {
	const statusCannotExec = 71
	m, command, err := seatbelttest.Load(args)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return statusBadProfile
	}
	// For the command to check what else the profile says.
	own, _ := os.Readlink("/proc/self/fd/0")
	allowsIoctl := m.Allows(seatbelttest.Query{Operation: "file-ioctl", Path: own})
	env := append(os.Environ(), fmt.Sprint("STDIN_IOCTL=", allowsIoctl))
	if proxy, _ := url.Parse(os.Getenv("https_proxy")); proxy != nil && proxy.Port() != "" {
		reaches := func(address string) bool {
			return m.Allows(seatbelttest.Query{Operation: "network-outbound", Protocol: "tcp", Address: address})
		}
		reachesRelay := reaches("localhost:" + proxy.Port())
		env = append(env, fmt.Sprint("REACHES=", reachesRelay, reaches("localhost:1"), reaches("example.test:443")))
	}
	file, _ := filepath.EvalSymlinks(command[0])
	if m.Allows(seatbelttest.Query{Operation: "process-exec", Path: file}) {
		_ = syscall.Exec(command[0], command, env)
	}
	return statusCannotExec
}

func linuxProcesses() (entries []Entry, err error) {
	files, err := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			continue
		}
		var e Entry
		var state string
		var group int
		e.PID, _ = strconv.Atoi(filepath.Base(filepath.Dir(file)))
		afterName := string(data[strings.LastIndexByte(string(data), ')')+1:])
		_, err = fmt.Sscan(afterName, &state, &e.Parent, &group, &e.Session)
		if err == nil && state != "Z" {
			entries = append(entries, e)
		}
	}
	return entries, err
}

func standIn() System {
	self, _ := os.Executable()
	return System{
		Launcher:    self,
		Connect:     func(*esauth.Authorizer, func(error)) (Client, error) { return Client{}, syscall.EPERM },
		Processes:   linuxProcesses,
		PathOf:      func(fd int) (string, error) { return os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)) },
		GuardianEnv: []string{roleVariable + "=guardian"},
	}
}

func shell(script string, specs ...string) *job.Request {
	return &job.Request{
		Argv: []string{"sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, SearchPath: "/usr/bin:/bin",
		Dir: "/usr", Chdir: true, TempBase: job.Text(os.TempDir()), TempDir: true, Mode: plan.Default,
		Hardlinks: "deny",
		Facets:    []job.Facets{{Specs: profile.System().Specs(), Optional: true}, {Specs: specs}},
	}
}

func supervise(script string) error {
	s, err := Open(standIn(), shell(script), nil, func(option.Message) {})
	if err != nil {
		return err
	}
	p, err := s.Start(&terminal.Relay{Streams: [3]int{0, 1, 2}, Controlling: -1})
	if err == nil {
		fmt.Println("started")
		p.Next()
	}
	return err
}
