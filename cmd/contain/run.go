package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/logs"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/room/live/prompt"
	"github.com/contain/contain/internal/room/relay"
	"github.com/contain/contain/internal/room/view"
	"github.com/contain/contain/launcher"
	"github.com/contain/contain/session"
)

// runFlags are the flags of a subcommand that starts a command.
type runFlags struct {
	scope
	audit          string
	auditAll       bool
	quiet          bool
	whole          bool
	result         string
	failsOnBlocked bool
	keptFDs        []int
}

func (f *runFlags) define(flags *pflag.FlagSet) {
	f.scope.define(flags)
	flags.IntSliceVar(&f.keptFDs, "keep-fd", nil, "pass the descriptor `N` (repeatable)")
	flags.StringVar(&f.audit, "audit", "", "append each denial, exec and connection to `FILE`, as JSON lines")
	flags.BoolVar(&f.auditAll, "audit-all", false, "record every other operation too")
	flags.DurationVar(&f.cmd.Timeout, "timeout", 0, "end the command after `DURATION`, such as 90s or 5m")
	flags.BoolVar(&f.whole, "report", false, "list every denial, even after a success")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print no report and no warnings")
}

func (f *runFlags) prepare(argv []string) (cmd *launcher.Cmd, err error) {
	if f.cmd.ExtraFiles, err = descriptors(f.keptFDs, argv); err != nil {
		return nil, err
	}
	// Under --quiet, the warnings of loading stay in the Cmd's own list, which nobody reads.
	if !f.quiet || f.selection.DryRun {
		f.cmd.OnWarning = warn
	}
	cmd, err = f.command(argv)
	f.cmd.OnWarning = warn
	return cmd, err
}

func defineRun(flags *pflag.FlagSet) action {
	var f runFlags
	f.define(flags)
	f.defineModes(flags)
	flags.DurationVar(&f.cmd.Ask, "ask", 0,
		"hold a call that would be denied for `TIME`, until you answer with "+prompt.Hotkey+" or contain allow")
	flags.Lookup("ask").NoOptDefVal = "1m"
	flags.StringVar(&f.result, resultFlag, "",
		"write how the command ended and what was blocked to `FILE`, as one JSON object")
	flags.BoolVar(&f.failsOnBlocked, "fail-on-blocked", false,
		"exit 123 if the command succeeds and something was blocked")
	flags.BoolVar(&f.selection.DryRun, "dry-run", false,
		"print the effective grant and who holds each operation, and run nothing")
	asJSON := flags.Bool("json", false, "with --dry-run, print JSON")
	showVersion := flags.Bool("version", false, "print the version")
	return func(argv []string) error {
		switch {
		case *showVersion:
			return printVersion()
		case f.selection.DryRun:
			return f.printDryRun(argv, *asJSON)
		case *asJSON:
			warn("--json goes with --dry-run; for the outcome of a run as JSON, use --result FILE")
		}
		file, err := openResult(f.result)
		if err != nil {
			return err
		}
		denials, err := f.launch(argv)
		outcome := resultOf(&f.cmd, err, conclude(err)) // now, so that the line to paste comes last
		if denials != nil && !f.quiet {
			f.writeReport(denials)
		}
		if denials != nil && (f.result != "" || f.failsOnBlocked) {
			outcome.Blocked = denials.Blocked()
		}
		if f.failsOnBlocked && *outcome.Status == 0 && len(outcome.Blocked) > 0 {
			*outcome.Status = job.StatusBlocked
		}
		if err := file.finish(outcome); err != nil {
			return err
		}
		return &launcher.ExitError{Status: *outcome.Status}
	}
}

// launch returns no report if it did not get as far as a run.
func (f *runFlags) launch(argv []string) (*advice.Report, error) {
	switch {
	case len(argv) == 0:
		return nil, usageError("run", "there is no command to run")
	case f.failsOnBlocked && f.kernelOnly:
		return nil, errors.New("--fail-on-blocked cannot go with --kernel-only, under which no denial is seen")
	}
	cmd, err := f.prepare(argv)
	if err != nil {
		return nil, err
	}
	denials := advice.New(cmd.Env)
	var listeners []func(esauth.Record)
	if f.failsOnBlocked {
		listeners = append(listeners, warnOfUnseenReads)
	}
	err = f.run(cmd, denials, listeners...)
	if errors.Is(err, launcher.ErrNotFound) && argv[0] == os.Args[1] {
		if meant := report.Closest(argv[0], subcommandNames()); meant != "" {
			err = fmt.Errorf("%w (did you mean contain %s?)", err, meant)
		}
	}
	return denials, err
}

func warnOfUnseenReads(r esauth.Record) {
	saysNoView := func(s esauth.Setting) bool { return s.Kind == view.NoViewSetting }
	if r.Type == esauth.StartRecord && r.Parent == "" && slices.ContainsFunc(r.Settings, saysNoView) {
		warn("under --fast with no mount view a denied read may go unseen, and so not count for --fail-on-blocked")
	}
}

// run runs the command. The report and the listeners get each denial.
func (f *runFlags) run(cmd *launcher.Cmd, denials *advice.Report, listeners ...func(esauth.Record)) (err error) {
	switch {
	case f.auditAll && f.audit == "":
		return errors.New("--audit-all needs --audit FILE")
	case f.whole && f.quiet:
		return errors.New("--report and --quiet ask for opposite things; choose one")
	case cmd.Timeout < 0:
		return errors.New("--timeout cannot be negative")
	}
	cmd.Detail = launcher.DetailNone
	if !f.quiet || f.result != "" || f.failsOnBlocked {
		listeners = append(listeners, denials.Add)
	}
	if !f.quiet {
		for _, warning := range advice.StartWarnings(facetsOf(cmd), cmd.Env, os.Environ()) {
			warn(warning)
		}
	} else if runtime.GOOS == "linux" && !f.kernelOnly && cmd.Mode != launcher.ModeLearn {
		cmd.OnWarning = func(string) {} // macOS and the other modes always say what they give up
	}
	if len(listeners) > 0 {
		cmd.Detail = launcher.DetailReport
	}
	hasSession := false
	if f.audit != "" {
		var log *logs.Writer
		if log, err = logs.NewWriter(f.audit); err != nil {
			return err
		}
		defer func() {
			failure, ok := errors.AsType[*launcher.StartError](err)
			if ok && !hasSession && failure.Status != job.StatusFailure {
				logFailedStart(log, cmd, failure)
			}
			if err := log.Close(); err != nil {
				warn(err.Error())
			}
		}()
		cmd.Detail = launcher.DetailDefault
		if f.auditAll {
			cmd.Detail = launcher.DetailAll
		}
		listeners = append(listeners, log.Put, warnIfWritable(f.audit, cmd.OnWarning))
	}
	cmd.Annotate = annotator(cmd)
	cmd.OnRecord = func(r esauth.Record) {
		hasSession = true
		for _, listener := range listeners {
			listener(r)
		}
	}

	cmd.HandOver = []int{syscall.Stdin, syscall.Stdout}
	for _, file := range cmd.ExtraFiles {
		if file != nil {
			cmd.HandOver = append(cmd.HandOver, int(file.Fd()))
		}
	}
	if len(listeners) == 0 && cmd.Ask == 0 {
		cmd.HandOver = append(cmd.HandOver, syscall.Stderr) // there will be nothing to report
	}

	err = cmd.RunInPlace()
	if errors.Is(err, launcher.ErrTimeout) && !f.quiet {
		say("the command was ended after " + cmd.Timeout.String())
	}
	return err
}

func (f *runFlags) writeReport(denials *advice.Report) {
	format := advice.Format{Prefix: report.StyleFor(os.Stderr).Caution(prefix), IsWhole: f.whole}
	_ = denials.Write(terminal.Stderr, format) // if stderr fails, there is nowhere to say so
}

// annotator adds to the start record what only the command line knows, so that the report can be rebuilt from a log.
func annotator(cmd *launcher.Cmd) func(*esauth.Record) {
	withheld := advice.Withheld(cmd.Args, cmd.Environ(), closedDescriptors(cmd.ExtraFiles))
	return func(r *esauth.Record) {
		if r.Type == esauth.StartRecord && withheld != nil {
			r.Settings, withheld = slices.Concat(r.Settings, withheld), nil
		}
	}
}

// logFailedStart leaves a trace of a command that never got a session.
func logFailedStart(log *logs.Writer, cmd *launcher.Cmd, failure *launcher.StartError) {
	start := esauth.Record{Version: esauth.FormatVersion, Time: time.Now().UTC(), Session: session.NewID()}
	end := start
	// The arguments are left out, since they have not been checked for a secret.
	start.Type, start.Command, start.Grant = esauth.StartRecord, cmd.Args[:1], []esauth.Granted{}
	end.Type, end.Counts = esauth.EndRecord, new(esauth.Counts)
	end.Status, end.StartError = &failure.Status, failure.Error()
	log.Put(start)
	log.Put(end)
}

func facetsOf(cmd *launcher.Cmd) []grant.Facet {
	facets := cmd.Grant.Facets()
	for _, p := range cmd.Profiles {
		facets = append(facets, p.Grant.Facets()...)
	}
	for _, p := range append([]launcher.SettingProfile{{Settings: cmd.Settings}}, cmd.SettingProfiles...) {
		for _, secret := range p.Secrets {
			if hosts, _ := relay.SecretHosts(secret.Hosts); os.Getenv(secret.Name)+secret.File+secret.Command != "" {
				facets = append(facets, hosts.Facets()...)
			}
		}
	}
	return facets
}

// warnIfWritable looks in the first record for a grant to change the audit log.
func warnIfWritable(file string, warn func(string)) func(esauth.Record) {
	checked := false
	return func(start esauth.Record) {
		if !checked && report.IsWritable(start, file) {
			warn(fmt.Sprintf("the audit log %s lies where the command can rewrite it", file))
		}
		checked = true
	}
}

func (f *runFlags) printDryRun(argv []string, asJSON bool) error {
	cmd, err := f.prepare(argv)
	if err != nil {
		return err
	}
	starts, err := cmd.DryRun()
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(starts)
	}
	return report.WriteStarts(os.Stdout, starts)
}
