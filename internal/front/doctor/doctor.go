// Package doctor finds out what this host enforces, by running contained processes.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/room/limits"
	"github.com/contain/contain/launcher"
)

type Diagnosis struct {
	Host string `json:"host"`
	// Release is the system's version, on macOS.
	Release string    `json:"release,omitempty"`
	Trials  []Trial   `json:"trials"`
	Mode    plan.Mode `json:"mode,omitempty"` // the best that works, if any does
	// Operations are the guarantees in that mode.
	Operations []plan.Row `json:"operations"`
	Gaps       []plan.Gap `json:"gaps"`
}

type Trial struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	// Skipped says that the trial could not be made, and Problem then says why. A skipped trial counts as passed.
	Skipped bool   `json:"skipped,omitempty"`
	Problem string `json:"problem,omitempty"`
}

func (d *Diagnosis) Healthy() bool {
	return !slices.ContainsFunc(d.Trials, func(t Trial) bool { return !t.Passed })
}

func (d *Diagnosis) try(name string, err error) bool {
	t := Trial{Name: name, Passed: err == nil}
	if err != nil {
		t.Problem = err.Error()
	}
	d.Trials = append(d.Trials, t)
	return t.Passed
}

// Examine runs the trials, on a decoy file that it makes and removes.
func Examine() (*Diagnosis, error) {
	dir, err := os.MkdirTemp("", "contain-doctor")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	decoy := filepath.Join(dir, "decoy")
	if err := os.WriteFile(decoy, []byte(decoyText+"\n"), 0o600); err != nil {
		return nil, err
	}

	host := supervisor.Probe()
	d := &Diagnosis{Host: describe(host), Operations: []plan.Row{}, Gaps: []plan.Gap{}}
	floorMode, hasClient := launcher.ModeFast, host.OS == "darwin" && host.NoAuthorizer == ""
	if host.OS == "darwin" {
		floorMode = launcher.ModeKernelOnly
	}
	floor := readDecoy(floorMode, decoy)
	if _, notStarted := errors.AsType[*launcher.StartError](floor); notStarted && host.OS == "linux" {
		host.NoAuthorizer = floor.Error()
		floor = readDecoy(launcher.ModeKernelOnly, decoy)
	}
	if d.try("the kernel refuses a read outside the grant", floor) {
		d.Mode = plan.KernelOnly
		d.tryWorkingDirectory()
	}
	hasAuthorizer := host.OS == "linux" || hasClient
	if hasAuthorizer && d.try("the authorizer blocks it, and explains", readDecoy(launcher.ModeDefault, decoy)) {
		d.Mode = plan.Default
		d.try("an allowlist admits one program and refuses another", tryAllowlist(launcher.ModeDefault))
	} else if host.OS == "darwin" && d.Mode != "" {
		d.try("Seatbelt admits one program's file and refuses another", tryAllowlist(launcher.ModeKernelOnly))
	}
	if p, err := plan.Make(host, plan.Request{Mode: d.Mode, Own: new(policy.Policy)}); err == nil {
		d.Operations = p.Rows
	}
	d.findGaps(host)
	d.checkAppArmor(appArmorLabel)
	if host.OS == "linux" && d.Mode == plan.Default {
		d.tryView(decoy)
	}
	if host.OS == "linux" && d.Mode != "" {
		d.tryLimits()
	} else if host.OS == "darwin" && d.Mode != "" {
		d.tryMac(dir)
	}
	return d, nil
}

// tryLimits finds out what enforces limits. Only a run shows whether a control group can be had.
func (d *Diagnosis) tryLimits() {
	cmd := shell(d.Mode, ":")
	cmd.Limits = launcher.Limits{Memory: 1 << 30, Processes: 64, CPUs: 1}
	if !d.try("a command runs under limits", cmd.Run()) {
		return
	}
	const fix = "start contain alone in a control group of version 2 that is yours, as systemd-run --user --scope " +
		"-p Delegate=yes does; that leaves behind any limits of the unit that you are in"
	for _, warning := range cmd.Warnings() {
		if strings.HasPrefix(warning, limits.SamplingWarning) {
			d.addGap(warning, fix)
		}
	}
}

const decoyText = "decoy"

// shell has no mount view, so that --fast leaves a read to Landlock alone.
func shell(mode launcher.Mode, script string, args ...string) *launcher.Cmd {
	cmd := launcher.Command(context.Background(), grant.Grant{}, "/bin/sh", "-c", script, "sh")
	cmd.Args, cmd.Profiles = append(cmd.Args, args...), []launcher.Profile{launcher.SystemProfile()}
	cmd.Mode, cmd.NoView, cmd.Timeout = mode, true, 30*time.Second
	return cmd
}

// output returns what a command prints, whatever its exit status.
func output(cmd *launcher.Cmd) (string, error) {
	out, err := cmd.Output()
	if _, ran := errors.AsType[*launcher.ExitError](err); ran {
		err = nil
	}
	return strings.TrimSpace(string(out)), err
}

func runShell(mode launcher.Mode, specs []string, script string, args ...string) (*launcher.Cmd, string, error) {
	cmd := shell(mode, script, args...)
	var err error
	if cmd.Grant, err = grant.Parse(specs...); err != nil {
		return cmd, "", err
	}
	out, err := output(cmd)
	return cmd, out, err
}

// readDecoy reads the decoy with and without a grant.
func readDecoy(mode launcher.Mode, decoy string) error {
	const script = `read line < "$1"; echo "$line"`
	_, granted, err := runShell(mode, []string{"fs:ro:" + decoy}, script, decoy)
	if err != nil {
		return err
	}
	cmd, denied, err := runShell(mode, nil, script, decoy)
	switch {
	case err != nil:
		return err
	case granted != decoyText:
		return errors.New("a granted file could not be read")
	case denied == decoyText:
		return errors.New("the decoy was read")
	case mode == launcher.ModeDefault && !wasBlocked(cmd, esauth.Read):
		return errors.New("the denial was not recorded")
	}
	return nil
}

func tryAllowlist(mode launcher.Mode) error {
	cmd, out, err := runShell(mode, []string{"exec:allowlist:/bin/sh"}, `/bin/sh -c 'echo admitted'; /bin/echo refused`)
	if err == nil && (out != "admitted" || mode == launcher.ModeDefault && !wasBlocked(cmd, esauth.Execute)) {
		if runtime.GOOS == "darwin" {
			return fmt.Errorf("the programs printed %q", out)
		}
		const hint = "allowlists and --children need ptrace, which may be refused here"
		return fmt.Errorf("the programs printed %q; %s", out, hint)
	}
	return err
}

func wasBlocked(cmd *launcher.Cmd, op esauth.Operation) bool {
	return slices.ContainsFunc(cmd.Records(), func(r esauth.Record) bool {
		return r.Observation.Operation == op && !r.Observation.Routine && r.Enforcement.Outcome == esauth.Blocked
	})
}

// tryWorkingDirectory finds a filesystem on which the kernel refuses what a rule allows. It only opens files.
// There is no trial in a directory that the user cannot read, or that cannot be granted.
func (d *Diagnosis) tryWorkingDirectory() {
	dir, err := os.Getwd()
	if err != nil || resolve.Within(dir, "/proc") {
		return
	}
	paths := readableIn(dir)
	if len(paths) == 0 {
		return
	}
	const script = `for path; do (: <"$path") 2>/dev/null || { echo "$path"; break; }; done`
	_, refused, err := runShell(launcher.ModeKernelOnly, []string{"fs:ro:" + dir}, script, paths...)
	if err == nil && refused != "" {
		err = fmt.Errorf("the grant allows %s, but the kernel refuses it: its rules do not hold on this filesystem, "+
			"as happens on Docker Desktop's shared folders and on eCryptfs; move the project to a local one", refused)
	}
	d.try("the kernel admits what is granted in the working directory", err)
}

// readableIn returns the directory and one of its files, as far as they can be opened outside the sandbox.
func readableIn(dir string) (paths []string) {
	listing, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer listing.Close()
	entries, _ := listing.ReadDir(100) // without them, the directory alone is tried
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			continue
		}
		if file, err := os.Open(filepath.Join(dir, entry.Name())); err == nil {
			file.Close()
			return []string{dir, file.Name()}
		}
	}
	return []string{dir}
}
