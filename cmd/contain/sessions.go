package main

import (
	"fmt"
	"os"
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
		table := report.NewTable(os.Stdout)
		fmt.Fprintln(table, "ID\tPROJECT\tAGE\tDENIALS\tCOMMAND")
		for _, s := range sessions {
			fmt.Fprintln(table, sessionRow(s))
		}
		return table.Flush()
	}
}

// maxCommand is how many characters of a command line a table shows.
const maxCommand = 60

func sessionRow(s live.Session) string {
	id := report.Escape(live.ShortID(s.ID))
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

func findSession(id string) (live.Session, error) {
	here, err := workingDir()
	if err != nil {
		return live.Session{}, err
	}
	return live.Find(id, here)
}
