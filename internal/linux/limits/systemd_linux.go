package limits

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/session"
)

// scopeLimit bounds the wait for systemd.
const scopeLimit = 5 * time.Second

func hasSystemd() bool { return unix.Access("/run/systemd/system", unix.F_OK) == nil }

// isDelegated reports whether systemd has left a group to those inside it.
func isDelegated(dir string) bool {
	_, err := unix.Getxattr(dir, "user.delegate", nil)
	return err == nil
}

// managersGroup is the one beneath which this user's scopes are made.
func managersGroup() string {
	if uid := os.Getuid(); uid != 0 {
		return fmt.Sprintf("%s/user.slice/user-%d.slice/user@%[2]d.service", cgroupRoot, uid)
	}
	return cgroupRoot
}

// enterScope has systemd move this process to a new group that it may manage. Without OOMPolicy, one process
// that ran out of memory would end them all; releases before 253 neither know that setting for a scope nor do so.
func enterScope() error {
	ctx, cancel := context.WithTimeout(context.Background(), scopeLimit)
	defer cancel()
	name := "contain-" + session.NewID() + ".scope"
	properties := []string{"PIDs au 1 " + strconv.Itoa(os.Getpid()), "Delegate b true", "CollectMode s inactive-or-failed", "OOMPolicy s continue"}
	err := startScope(ctx, name, properties)
	if err != nil && strings.Contains(err.Error(), "OOMPolicy") {
		err = startScope(ctx, name, properties[:len(properties)-1])
	}
	for err == nil && path.Base(ownGroup()) != name {
		time.Sleep(time.Millisecond)
		err = ctx.Err()
	}
	return err
}

func startScope(ctx context.Context, name string, properties []string) error {
	bus := "--user"
	if os.Getuid() == 0 {
		bus = "--system"
	}
	call := fmt.Sprintf("%s call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) %s fail %d %s 0",
		bus, name, len(properties), strings.Join(properties, " "))
	// Not by PATH, which may lead into the project.
	busctl := exec.CommandContext(ctx, "/usr/bin/busctl", strings.Fields(call)...)
	busctl.Dir, busctl.Env = "/", []string{"XDG_RUNTIME_DIR=" + cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(os.Getuid()))}
	if output, err := busctl.CombinedOutput(); err != nil {
		return errors.New(cmp.Or(strings.TrimSpace(string(output)), err.Error()))
	}
	return nil
}
