package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/test/landlocktest"
	"github.com/contain/contain/session"
)

// roles are what this program does when a job starts it again.
var roles = map[string]func(args []string){
	"loop": loop, "batches": batches, "echo": echo,
	"landlock":        func(argv []string) { underLandlock(argv, nil) },
	"landlock+filter": func(argv []string) { underLandlock(argv, trapping()) },
}

// loop makes a call many times, and prints the nanoseconds that they took.
func loop(args []string) {
	count, err := strconv.Atoi(args[1])
	check(err)
	runtime.LockOSThread()
	var st unix.Stat_t
	start := time.Now()
	for range count {
		if args[0] == "stat" {
			check(unix.Stat(args[2], &st))
			continue
		}
		fd, err := unix.Open(args[2], unix.O_RDONLY, 0)
		check(err)
		check(unix.Close(fd))
	}
	fmt.Println(time.Since(start).Nanoseconds())
}

// batches runs a loop for each line of input.
func batches(args []string) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		loop(args)
	}
}

// echo runs a command under a supervisor that looks at nothing and lets each
// stat and open go on: the least that a notification can cost.
func echo(argv []string) {
	program := trapping(unix.SYS_NEWFSTATAT, unix.SYS_OPENAT)
	launch(&spawn.Command{Argv: argv, Ruleset: -1, Filter: program, Listen: func(fd int) {
		listener := filter.Listener(fd)
		listener.WakeInPlace()
		go func() {
			for n := new(filter.Notification); listener.Receive(n); {
				listener.Continue(n.ID)
			}
		}()
	}})
}

// trapping returns a filter that traps some calls, and allows the rest.
func trapping(trapped ...int) []unix.SockFilter {
	rules := make([]filter.Rule, unix.SYS_RSEQ_SLICE_YIELD)
	for _, number := range trapped {
		rules[number] = filter.Always(filter.Notify)
	}
	arch := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	return filter.Compile(arch, rules)
}

// underLandlock runs a command with the working directory granted, and no supervisor.
func underLandlock(argv []string, program []unix.SockFilter) {
	dir, err := os.Getwd()
	check(err)
	wishes := policy.WishesFor(grant.MustParse("fs:rw:"+dir, "fs:ro:"+argv[0]).Facets(), policy.RoleUser, "", false)
	p, _, err := policy.Anchor(wishes, policy.DenyLinks, resolve.Find, nil)
	check(err)
	s := &session.Session{Policy: p}
	check(landlock.Build(s, landlocktest.ABI().Scope()))
	launch(&spawn.Command{Argv: argv, Ruleset: landlock.Ruleset(s), Filter: program})
}

func launch(c *spawn.Command) {
	runtime.LockOSThread()
	path, err := exec.LookPath(c.Argv[0])
	check(err)
	c.Path, c.Env, c.Streams, c.Terminal = path, os.Environ(), [3]int{0, 1, 2}, -1
	p, err := spawn.Start(c)
	check(err)
	_, code, _ := p.Next()
	p.Close()
	os.Exit(code)
}
