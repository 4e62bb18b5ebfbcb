package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/convenience/advice"
	"github.com/contain/contain/internal/convenience/profile"
	"github.com/contain/contain/internal/convenience/report"
	"github.com/contain/contain/internal/core/audit"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/launcher"
)

// runFlags are the flags of a subcommand that starts a command.
type runFlags struct {
	scope
	audit    string
	auditAll bool
	quiet    bool
	whole    bool
	dryRun   bool
	keptFDs  []int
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

// loaded makes the directories that profiles ask for. A dry run names them instead.
func (f *runFlags) loaded(set *profile.Set) error {
	tell := func(message string) {
		if !f.quiet || f.dryRun {
			warn(message)
		}
	}
	for _, message := range set.Warnings {
		tell(message)
	}
	if !f.dryRun {
		return set.Create(tell)
	}
	if unmade := set.Unmade(); len(unmade) > 0 {
		warn("left out here, until the first run makes and grants them: " + strings.Join(unmade, ", "))
	}
	return nil
}

func (f *runFlags) prepare(argv []string) (cmd *launcher.Cmd, err error) {
	if f.cmd.ExtraFiles, err = descriptors(f.keptFDs, argv); err != nil {
		return nil, err
	}
	return f.command(argv, f.loaded)
}

func defineRun(flags *pflag.FlagSet) action {
	var f runFlags
	f.define(flags)
	f.defineModes(flags)
	flags.DurationVar(&f.cmd.Ask, "ask", 0, "hold a call that would be denied for `TIME`, until you answer with "+terminal.Hotkey+" or contain allow")
	flags.Lookup("ask").NoOptDefVal = "1m"
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the effective grant and who holds each operation, and run nothing")
	asJSON := flags.Bool("json", false, "with --dry-run, print JSON")
	showVersion := flags.Bool("version", false, "print the version")
	return func(argv []string) error {
		switch {
		case *showVersion:
			return printVersion()
		case len(argv) == 0 && !f.dryRun:
			return usageError("run", "there is no command to run")
		}
		cmd, err := f.prepare(argv)
		if err != nil {
			return err
		}
		if f.dryRun {
			return printDryRun(cmd, f.notes, *asJSON)
		}
		denials := advice.New(cmd.Env)
		err = f.run(cmd, denials)
		if meant := report.Closest(argv[0], subcommandNames()); errors.Is(err, launcher.ErrNotFound) && meant != "" && argv[0] == os.Args[1] {
			err = fmt.Errorf("%w (did you mean contain %s?)", err, meant)
		}
		status := conclude(err) // now, so that the line to paste comes last
		f.writeReport(denials)
		return &launcher.ExitError{Status: status}
	}
}

// run runs the command. The report and the listeners get each denial.
func (f *runFlags) run(cmd *launcher.Cmd, denials *advice.Report, listeners ...func(esauth.Record)) error {
	switch {
	case f.auditAll && f.audit == "":
		return errors.New("--audit-all needs --audit FILE")
	case f.whole && f.quiet:
		return errors.New("--report and --quiet ask for opposite things; choose one")
	case cmd.Timeout < 0:
		return errors.New("--timeout cannot be negative")
	}
	cmd.Detail = launcher.DetailNone
	if !f.quiet {
		listeners = append(listeners, denials.Add)
		for _, warning := range advice.StartWarnings(facetsOf(cmd), cmd.Env, os.Environ()) {
			warn(warning)
		}
	} else if runtime.GOOS == "linux" && (cmd.Mode == launcher.ModeDefault || cmd.Mode == launcher.ModeFast) {
		cmd.OnWarning = func(string) {} // macOS and the other modes always say what they give up
	}
	if len(listeners) > 0 {
		cmd.Detail = launcher.DetailReport
	}
	if f.audit != "" {
		log, err := audit.Open(f.audit)
		if err != nil {
			return err
		}
		defer func() {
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
	cmd.Annotate = f.annotator(cmd)
	cmd.OnRecord = func(r esauth.Record) {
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

	err := cmd.RunInPlace()
	if errors.Is(err, launcher.ErrTimeout) && !f.quiet {
		say("the command was ended after " + cmd.Timeout.String())
	}
	return err
}

func (f *runFlags) writeReport(denials *advice.Report) {
	// If stderr fails, there is nowhere to say so.
	_ = denials.Write(terminal.Stderr, advice.Format{Prefix: report.StyleFor(os.Stderr).Caution(prefix), IsWhole: f.whole})
}

// annotator adds to each record what only the command line knows, so that a log has all that the report is made from.
func (f *runFlags) annotator(cmd *launcher.Cmd) func(*esauth.Record) {
	sieve := advice.NewSieve(cmd.Args, f.probes)
	withheld := advice.Withheld(cmd.Args, cmd.Env, closedDescriptors(cmd.ExtraFiles))
	return func(r *esauth.Record) {
		if r.Type == esauth.StartRecord && withheld != nil {
			r.Settings, withheld = slices.Concat(r.Settings, withheld), nil
		}
		sieve.Mark(r)
	}
}

func facetsOf(cmd *launcher.Cmd) []grant.Facet {
	facets := cmd.Grant.Facets()
	for _, p := range cmd.Profiles {
		facets = append(facets, p.Grant.Facets()...)
	}
	for _, p := range append([]launcher.SettingProfile{{Settings: cmd.Settings}}, cmd.SettingProfiles...) {
		for _, secret := range p.Secrets {
			if hosts, _ := job.SecretHosts(secret.Hosts); os.Getenv(secret.Name)+secret.File+secret.Command != "" {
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

func printDryRun(cmd *launcher.Cmd, notes []esauth.Setting, asJSON bool) error {
	starts, err := cmd.DryRun()
	if err != nil {
		return err
	}
	starts[0].Settings = append(starts[0].Settings, lastOfEach(notes)...)
	if asJSON {
		return printJSON(starts)
	}
	return report.WriteStarts(os.Stdout, starts)
}

// lastOfEach keeps, of the notes for one variable, that of the value which counts.
func lastOfEach(notes []esauth.Setting) (kept []esauth.Setting) {
	for i, note := range notes {
		if !slices.ContainsFunc(notes[i+1:], func(later esauth.Setting) bool { return later.Kind == note.Kind && later.Value == note.Value }) {
			kept = append(kept, note)
		}
	}
	return kept
}
