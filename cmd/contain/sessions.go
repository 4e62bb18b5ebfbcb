package main

import (
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/front/live"
	"github.com/contain/contain/internal/front/report"
)

func defineSessions(flags *pflag.FlagSet) action {
	asJSON := flags.Bool("json", false, "print JSON")
	return func(args []string) error {
		if len(args) > 0 {
			return usageError("sessions", "it takes no arguments")
		}
		sessions, err := live.Sessions()
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(sessions)
		case len(sessions) == 0:
			say(live.ErrNone.Error())
			return nil
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tPROJECT\tAGE\tDENIALS\tCOMMAND")
		for _, s := range sessions {
			fmt.Fprintln(table, sessionRow(s))
		}
		return table.Flush()
	}
}

func sessionRow(s live.Session) string {
	const maxCommand = 60
	id := report.Escape(live.ShortID(s.ID))
	if s.IsStopped {
		return id + "\t\t\t\t(it does not answer, and may be suspended)"
	}
	denials := fmt.Sprint(s.Denials)
	if len(s.Waiting) > 0 {
		denials += fmt.Sprintf(", %d waiting", len(s.Waiting))
	}
	return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", id, report.Escape(s.Project), time.Since(s.Started).Round(time.Second), denials,
		report.Shorten(report.QuoteAll(s.Command), maxCommand))
}

func findSession(id string) (live.Session, error) {
	here, err := workingDir()
	if err != nil {
		return live.Session{}, err
	}
	return live.Find(id, here)
}
