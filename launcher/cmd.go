// Package launcher runs a command, and its whole process tree, under a grant.
//
// A [Cmd] is used like an exec.Cmd. It adds no facet that the caller did not ask for, so most programs also need
// [SystemProfile]:
//
//	cmd := launcher.Command(ctx, grant.MustParse("fs:ro:"+dir), "cat", file)
//	cmd.Profiles = append(cmd.Profiles, launcher.SystemProfile())
//	out, err := cmd.Output()
//
// Each command has a supervisor process, which is the calling program started again: this package's init takes the
// process over before main runs. So the caller's own children, signals and privileges are left alone, and nothing has
// to be installed. The init functions of packages that are initialised earlier do run in the supervisor.
package launcher

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/lib/environ"
)

// system is a variable so that the tests can plan for a Mac.
var system = runtime.GOOS

// Cmd is a contained command. It can be run once.
type Cmd struct {
	// Args is the command line. Args[0] is looked up on the caller's PATH.
	Args []string
	// Env is the command's environment. If nil, it is DefaultEnv.
	Env []string
	// Inherit names variables of the calling process to add to Env. A variable that Env has already is kept.
	Inherit []string
	// Dir is the working directory. If empty, it is the caller's.
	Dir string

	// The streams are as in exec.Cmd: nil is the null device.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ExtraFiles are as in exec.Cmd: entry i becomes descriptor 3+i, unless it is nil. None may be a
	// terminal. For RunInPlace each must have that number already.
	ExtraFiles []*os.File
	// HandOver is for RunInPlace. It lists the descriptors that the calling process closes once the command has them,
	// so that the other end of a pipe sees when the command closes its copy.
	HandOver []int

	// Grant is what the command may do. Each of its paths must exist.
	Grant grant.Grant
	// Profiles add to Grant.
	Profiles []Profile
	// Children, if set, is all that the programs started by the command keep.
	Children *Children
	// Guards take paths out of the grant, for the command and all that it starts.
	Guards
	// GuardProfiles add to Guards. See [LoadGuardProfile].
	GuardProfiles []GuardProfile
	// Settings turn on what a session can have beside its grant.
	Settings
	// SettingProfiles add to Settings.
	SettingProfiles []SettingProfile
	// TempDir grants a new temporary directory, which is named by TMPDIR and removed at the end.
	TempDir bool
	// ReadPrograms grants reading the command's file, and the file of each program that an exec facet names.
	ReadPrograms bool
	// Hardlinks says what may be done with a file that also has a name outside the grant.
	Hardlinks Hardlinks
	// Mode is how much the authorizer sees.
	Mode Mode
	// NoView keeps ModeFast from using a mount view on a host that allows one.
	NoView bool
	// JournalLimit bounds the bytes of the journal; a change that would exceed the limit is refused. Zero means 8 GiB.
	JournalLimit int64
	// Timeout, if positive, ends the session: SIGTERM, then SIGKILL two seconds later.
	Timeout time.Duration

	// Detail is which decisions are recorded.
	Detail Detail
	// OnRecord, if set, is given each record, one at a time. Otherwise the records are collected for Records.
	// OnRecord may call Signal and PID, but not Wait.
	OnRecord func(esauth.Record)
	// OnWarning, if set, is told of anything that the user should know, such as a facet that a parent session lacks.
	// Otherwise the warnings are collected for Warnings.
	OnWarning func(string)
	// Annotate, if set, may change each record before anyone else sees it. The user is never asked about a record that
	// Annotate marks as Routine.
	Annotate func(*esauth.Record)

	// Ask, if positive, is how long a call that would be denied waits for an answer. No answer means no.
	Ask time.Duration
	// OnAsk returns whether to widen the grant as the record of a waiting call suggests. OnAsk may be called from
	// several goroutines, and its context ends with the question. If OnAsk is nil, the session is Live and the user
	// answers with the contain command.
	OnAsk func(context.Context, esauth.Record) bool

	// Cancel and WaitDelay are as in exec.Cmd. Command sets Cancel to end the session as a timeout does.
	// RunInPlace ignores both.
	Cancel    func() error
	WaitDelay time.Duration

	// NamesFlags makes errors and warnings name the flags of the contain command, in place of the fields of Cmd.
	NamesFlags bool

	// Process is set by Start, and ProcessState once the command has ended.
	Process      *Process
	ProcessState *ProcessState

	ctx context.Context
	loaded
	run
}

// Profile is a named set of facets. Its paths are skipped if they do not exist.
type Profile struct {
	Name  string
	Grant grant.Grant

	label
}

// SystemProfile returns what ordinary programs need: programs and libraries,
// a few files of /etc, /proc and /sys, and the null device and its kin.
func SystemProfile() Profile {
	return Profile{Name: policy.OriginSystem, Grant: profile.System(), label: label{policy.OriginSystem}}
}

// Children is the grant of the programs that a command starts. The programs get only what both this grant and the
// command's grant allow.
type Children struct {
	Grant    grant.Grant
	Profiles []Profile
	// Domains are as in Settings.
	Domains []string
	// Env is NAME=VALUE for each variable that the programs get. A program keeps the value that the command gives
	// it, if that differs from the command's own value.
	Env []string
	// Withhold names the variables that the programs do not get.
	Withhold []string
	// Follow gives the programs whatever is added to the session while it runs.
	Follow bool

	// isFromBundle says that only the project bundle narrows the programs. On macOS they may then keep the full grant.
	isFromBundle bool
}

// Hardlinks says what may be done with a file that also has a name outside the grant.
type Hardlinks = policy.Hardlinks

// These allow nothing, reading, or all that the grant allows. The zero value is HardlinksDeny.
const (
	HardlinksDeny  = policy.DenyLinks
	HardlinksRead  = policy.ReadLinks
	HardlinksAllow = policy.AllowLinks
)

// Mode is how much the authorizer sees.
type Mode = plan.Mode

// The modes. The zero value is ModeDefault. A child session runs in the mode of its parent.
const (
	// ModeDefault asks the authorizer about every operation.
	ModeDefault = plan.Default
	// ModeFast leaves stat and read-only opens to the kernel. Where the host allows no
	// mount view, stat is then not enforced, and a denied read is not recorded.
	ModeFast = plan.Fast
	// ModeKernelOnly runs with no authorizer, for hosts where it cannot run.
	ModeKernelOnly = plan.KernelOnly
	// ModeLearn judges every operation and enforces nothing.
	ModeLearn = plan.Learn
)

// Detail is which decisions are recorded.
type Detail int

// The levels of detail.
const (
	// DetailDefault is each denial, each exec and each connection.
	DetailDefault Detail = iota
	// DetailAll is every operation that the authorizer sees.
	DetailAll
	// DetailDenials is the denials that are not routine probes.
	DetailDenials
	// DetailNone is no decision, only the start and the end.
	DetailNone
	// DetailReport is DetailDenials, and the probes that a program could fail for. The closing report needs this level.
	DetailReport
)

// Command returns a Cmd that runs name under a grant. When ctx is done, the session is ended as by a timeout.
func Command(ctx context.Context, g grant.Grant, name string, args ...string) *Cmd {
	c := &Cmd{Args: append([]string{name}, args...), Grant: g, ctx: ctx}
	c.Cancel = func() error { return c.send(message{Terminate: true}) }
	return c
}

// Environ returns the variables that the command is given, apart from those that describe its session.
func (c *Cmd) Environ() []string {
	env := environ.List(c.Env)
	if env == nil {
		env = DefaultEnv()
		if dir, err := filepath.Abs(c.Dir); c.Dir != "" && err == nil {
			env = env.With("PWD", dir)
		}
	}
	for _, name := range c.Inherit {
		if value, isSet := os.LookupEnv(name); isSet {
			env = env.WithDefault(name, value)
		}
	}
	return env.Deduplicated()
}

// String describes the command for people, as exec.Cmd does. The result is not fit for a shell.
func (c *Cmd) String() string {
	if len(c.Args) == 0 {
		return ""
	}
	return exec.Command(c.Args[0], c.Args[1:]...).String()
}

// DefaultEnv returns the few variables of this process that say nothing secret.
func DefaultEnv() []string {
	kept := strings.Fields("PATH HOME USER LOGNAME SHELL TERM TERMINFO TERMINFO_DIRS COLORTERM NO_COLOR LANG TZ")
	env := []string{}
	for _, variable := range os.Environ() {
		if name := environ.Name(variable); slices.Contains(kept, name) || strings.HasPrefix(name, "LC_") {
			env = append(env, variable)
		}
	}
	return env
}

func (c *Cmd) context() context.Context { return cmp.Or(c.ctx, context.Background()) }
