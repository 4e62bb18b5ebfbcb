package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/front/sessions"
	"github.com/contain/contain/internal/lib/pattern"
)

type changeFlags struct {
	session        string
	specs, unguard []string
}

func (f *changeFlags) define(flags *pflag.FlagSet, unguard string) {
	flags.StringVar(&f.session, "session", "",
		"the session whose id starts with `ID`; not needed if there is one, or one for this project")
	flags.StringArrayVarP(&f.specs, "grant", "g", nil, "the same as a `SPEC`, so that a report's flags can be pasted")
	flags.StringArrayVar(&f.unguard, "unguard", nil, unguard)
}

// change returns what the flags and arguments ask for. Relative paths start in the working directory.
func (f *changeFlags) change(args []string) (c sessions.Change, here string, err error) {
	if here, err = workingDir(); err != nil {
		return c, "", err
	}
	g, err := expandAll(slices.Concat(f.specs, args), here)
	for _, glob := range f.unguard {
		c.Lifted = append(c.Lifted, pattern.From(here, glob))
	}
	c.Specs = g.Specs()
	return c, here, err
}

func defineAllow(flags *pflag.FlagSet) action {
	var f changeFlags
	f.define(flags, "lift the guards from what matches `PATTERN` (repeatable)")
	save := flags.Bool("save", false, "also add it to your settings for the project, which -P loads")
	return func(args []string) error {
		change, here, err := f.change(args)
		if err != nil {
			return err
		}
		isEmpty := len(change.Specs)+len(change.Lifted) == 0
		s, err := sessions.Find(f.session, here)
		switch {
		case isEmpty && *save:
			return usageError("allow", "--save needs a SPEC or --unguard")
		case errors.Is(err, sessions.ErrNone) && *save:
			summary := sessions.Summary{Project: project.Root(here), LoadsAdditions: true}
			return saveChange(summary, change.Specs, change.Lifted)
		case err != nil:
			return err
		case isEmpty:
			return pick(s)
		}
		done, err := s.Apply(change)
		if err != nil {
			if *save {
				err = fmt.Errorf("%w; nothing was saved, but you can add it to %s", err, project.Additions(s.Project))
			}
			return err
		}
		warnOfRisks(s, done)
		if _, err := fmt.Print(describeChange(s, done)); err != nil || !*save {
			return err
		}
		return saveChange(s.Summary, done.Specs, done.Unguard)
	}
}

func warnOfRisks(s sessions.Session, done esauth.Change) {
	site := advice.NewSite(esauth.Record{Dir: s.Project}, nil)
	for _, spec := range done.Specs {
		if risk := site.RiskOf(advice.Flag{Name: advice.GrantFlag, Value: spec}, ""); risk != nil {
			warnf("%s exposes %s; contain revoke takes it back", spec, risk.Exposes)
		}
	}
}

func saveChange(s sessions.Summary, specs, unguard []string) error {
	file, err := profile.SaveAdditions(s.Project, specs, unguard)
	if err != nil {
		return fmt.Errorf("cannot save it: %w", err)
	}
	if !s.LoadsAdditions {
		warn("only a run with -P loads what is saved")
	}
	_, err = fmt.Println("saved in " + report.Escape(file))
	return err
}

func describeChange(s sessions.Session, c esauth.Change) string {
	verb := map[esauth.Action]string{esauth.Added: "now has", esauth.Revoked: "no longer has"}[c.Action]
	text := fmt.Sprintf("session %s %s %s\n", sessions.ShortID(s.ID), verb, report.Changed(c))
	for _, child := range c.Children {
		who := "the child session " + sessions.ShortID(child.Session)
		if child.IsPrograms {
			who = "the programs that its command starts (" + sessions.ShortID(child.Session) + ")"
		}
		switch {
		case child.HasChanged:
			text += "  and so for " + who + "\n"
		case c.Action == esauth.Added && len(c.Specs) > 0:
			text += "  not for " + who + ", which asked for less\n"
		}
	}
	return text
}

// pick lists the choices, and then asks about each. With no input it only lists.
func pick(s sessions.Session) error {
	choices, err := sessions.Choices(s)
	if err != nil {
		return err
	} else if len(choices) == 0 {
		_, err := fmt.Printf("session %s has no denial that is not allowed by now\n", sessions.ShortID(s.ID))
		return err
	}
	text := fmt.Sprintf("session %s, in %s:\n", sessions.ShortID(s.ID), report.Escape(s.Project))
	for _, c := range choices {
		text += c.String()
		if c.IsWaiting {
			text += "    it waits for your answer\n"
		} else if c.Flags != nil && !sessions.CanTake(c) {
			text += "    that takes a new start\n"
		}
	}
	if _, err := fmt.Print(text); err != nil {
		return err
	}
	answers, asked := bufio.NewScanner(os.Stdin), map[string]bool{}
	var failure error
	for _, c := range choices {
		flags := report.QuoteAll(c.Flags)
		if !sessions.CanTake(c) || asked[flags] {
			continue
		}
		asked[flags] = true
		if c.Caution != "" {
			flags += "\nCaution: " + c.Caution + "."
		}
		key, ok := readAnswer(answers, flags)
		if !ok {
			break
		} else if key == 0 {
			continue
		}
		if err := sessions.Answer(s, s.Summary, c, key); err != nil {
			warn(err.Error())
			failure = errNo
		}
	}
	return cmp.Or(answers.Err(), failure)
}

// readAnswer returns 0 for an empty line, which leaves the choice open.
func readAnswer(answers *bufio.Scanner, question string) (key byte, ok bool) {
	for {
		fmt.Fprintf(os.Stderr, "\n%s\n%s  Enter: later  q: quit > ", question, sessions.Keys)
		if !answers.Scan() {
			fmt.Fprintln(os.Stderr)
			return 0, false
		}
		switch answer := strings.ToLower(strings.TrimSpace(answers.Text())); answer {
		case "":
			return 0, true
		case "q", "quit":
			return 0, false
		case "y", "yes", "a", "always", "n", "no":
			return answer[0], true
		}
	}
}

func defineRevoke(flags *pflag.FlagSet) action {
	var f changeFlags
	f.define(flags, "guard `PATTERN` again (repeatable)")
	return func(args []string) error {
		change, here, err := f.change(args)
		if err != nil {
			return err
		} else if len(change.Specs)+len(change.Lifted) == 0 {
			return usageError("revoke", "expected a SPEC or --unguard; contain sessions --json shows the additions")
		}
		s, err := sessions.Find(f.session, here)
		if err != nil {
			return err
		}
		change.Revokes = true
		done, err := s.Apply(change)
		if err != nil {
			return err
		}
		for _, entry := range slices.Concat(done.Specs, done.Unguard) {
			if profile.IsSaved(s.Project, entry) {
				warnf("the next run has %s again, until you take it out of %s", entry, project.Additions(s.Project))
			}
		}
		_, err = fmt.Println(describeChange(s, done) + "What is open stays open: descriptors keep their files, " +
			"connections and listening sockets, and programs keep running.")
		return err
	}
}

func defineSessions(flags *pflag.FlagSet) action {
	asJSON := flags.Bool("json", false, "print JSON")
	return func(args []string) error {
		if len(args) > 0 {
			return usageError("sessions", "it takes no arguments")
		}
		running, err := sessions.All()
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(running)
		case len(running) == 0:
			say(sessions.ErrNone.Error())
			return nil
		}
		table := report.NewTable(os.Stdout)
		fmt.Fprintln(table, "ID\tPROJECT\tAGE\tDENIALS\tCOMMAND")
		for _, s := range running {
			fmt.Fprintln(table, sessionRow(s))
		}
		return table.Flush()
	}
}

// maxCommand is how many characters of a command line a table shows.
const maxCommand = 60

func sessionRow(s sessions.Session) string {
	id := report.Escape(sessions.ShortID(s.ID))
	if s.IsStopped {
		return id + "\t\t\t\t(it does not answer, and may be suspended)"
	}
	denials := fmt.Sprint(s.Denials)
	if len(s.Waiting) > 0 {
		denials += fmt.Sprintf(", %d waiting", len(s.Waiting))
	}
	age, command := time.Since(s.Started).Round(time.Second), report.Shorten(report.QuoteAll(s.Command), maxCommand)
	return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", id, report.Escape(s.Project), age, denials, command)
}
