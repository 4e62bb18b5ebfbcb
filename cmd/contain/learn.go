package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/learn"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/launcher"
)

func defineLearn(flags *pflag.FlagSet) action {
	var f runFlags
	output := flags.StringP("output", "o", "", "write the profile to `FILE`, and not to stderr")
	f.define(flags)
	return func(argv []string) error {
		if len(argv) == 0 {
			return usageError("learn", "there is no command to learn from")
		}
		cmd, err := f.prepare(argv)
		if err != nil {
			return err
		}
		if cmd.Children != nil {
			return errors.New("learn writes one profile, so it cannot go with --children")
		}
		if err := checkWritable(*output); err != nil {
			return fmt.Errorf("cannot write the profile: %w", err)
		}
		findings := learn.New(cmd.Env)

		cmd.Mode = launcher.ModeLearn
		denials := advice.New(cmd.Env)
		runErr := f.run(cmd, denials, findings.Add)
		f.writeReport(denials)
		if _, ran := errors.AsType[*launcher.ExitError](runErr); runErr != nil && !ran {
			return runErr
		}
		given := learn.Given{
			Env: f.env, Hardlinks: cmd.Hardlinks, Private: cmd.Private, Loopback: cmd.Loopback, Domains: cmd.Domains,
			Hold: cmd.Hold, Mask: cmd.Mask, Hide: cmd.Hide, Protect: cmd.Protect, Unguard: cmd.Unguard,
		}
		saveErr := saveProfile(*output, f.quiet, func() (string, []string, error) {
			return findings.Profile(argv, includable(cmd.LoadedProfiles()), given)
		})
		return cmp.Or(saveErr, runErr)
	}
}

// checkWritable finds out before the run whether the profile can be saved, and leaves the file as it is.
func checkWritable(name string) error {
	if name == "" {
		return nil
	}
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			defer os.Remove(name)
		}
	}
	if err != nil {
		return err
	}
	return file.Close()
}

// includable makes the names of profile files mean the same from another file.
func includable(names []string) []string {
	for i, name := range names {
		if filepath.Base(name) != name || filepath.Ext(name) == ".toml" {
			names[i], _ = filepath.Abs(name)
		}
	}
	return names
}

// saveProfile writes the profile that compose returns. It uses stderr if there is no file, or the file fails.
func saveProfile(name string, quiet bool, compose func() (text string, gaps []string, err error)) error {
	text, gaps, err := compose()
	for _, gap := range gaps {
		warn("the profile does not allow: " + gap)
	}
	if err != nil {
		return err
	}
	if name != "" {
		err := os.WriteFile(name, []byte(text), 0o644)
		if err == nil && !quiet {
			path, _ := filepath.Abs(name)
			say("wrote the profile; use it with -p " + report.Quote(path))
		}
		if err == nil {
			return nil
		}
		warn("cannot write the profile: " + err.Error())
	}
	_, err = fmt.Fprint(terminal.Stderr, text)
	return err
}
