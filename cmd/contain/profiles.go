package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/report"
)

func defineProfiles(flags *pflag.FlagSet) action {
	asJSON := flags.Bool("json", false, "print JSON")
	return func(args []string) error {
		switch len(args) {
		case 0:
			return listProfiles(*asJSON)
		case 1:
			return showProfile(args[0], *asJSON)
		}
		return usageError("profiles", "expected one name or file, or none")
	}
}

// listProfiles lists the profiles that can be read, and then fails if any cannot.
func listProfiles(asJSON bool) error {
	var sources []*profile.Source
	var faulty error
	for _, name := range profile.Names() {
		source, err := profile.Find(name, "/")
		if err != nil {
			warn(err.Error())
			faulty = errors.New("not every profile could be read")
			continue
		}
		source.Text, sources = "", append(sources, source)
	}
	if asJSON {
		return cmp.Or(printJSON(sources), faulty)
	}
	table := report.NewTable(os.Stdout)
	for _, source := range sources {
		about := source.Description
		if source.File != "" {
			about = strings.TrimSpace(about + " (" + source.File + ")")
		}
		fmt.Fprintf(table, "%s\t%s\n", report.Escape(source.Name), report.Escape(about))
	}
	return cmp.Or(table.Flush(), faulty)
}

// showProfile prints a profile as it is written, fit to be copied and changed.
func showProfile(reference string, asJSON bool) error {
	here, err := workingDir()
	if err != nil {
		return err
	}
	source, err := profile.Find(reference, here)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(source)
	}
	var text strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(source.Text, "\ufeff")) {
		text.WriteString(report.EscapeLine(strings.TrimRight(line, "\r\n")) + "\n")
	}
	_, err = fmt.Print(text.String())
	return err
}
