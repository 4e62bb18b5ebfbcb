package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/accept"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/report"
)

func defineAccept(flags *pflag.FlagSet) action {
	yes := flags.Bool("yes", false, "do not ask")
	force := flags.Bool("force", false, "also accept what loses a secret, leaves a placeholder or was set aside")
	return func(args []string) error { return settleHeld(accept.Request{Forces: *force}, args, *yes) }
}

func defineDiscard(flags *pflag.FlagSet) action {
	yes := flags.Bool("yes", false, "do not ask")
	return func(args []string) error { return settleHeld(accept.Request{Discards: true}, args, *yes) }
}

// settling is one run of contain accept or contain discard.
type settling struct {
	*accept.Plan
	names journalled
	verb  string
}

func settleHeld(r accept.Request, args []string, isConfirmed bool) error {
	here, err := workingDir()
	if err != nil {
		return err
	}
	r.Root = changes.ProjectOf(resolve.Canonical(here))
	if r.Paths, err = changes.Spellings(args, here); err != nil {
		return err
	}
	plan, err := accept.NewPlan(r)
	if err != nil {
		return err
	}
	defer plan.Close()
	s := settling{plan, journalled{root: r.Root}, map[bool]string{false: "accept", true: "discard"}[r.Discards]}
	if plan.Items == nil && plan.Copies == nil {
		say("nothing is held for " + r.Root)
		return nil
	}
	// A running session could have replaced what the user saw in contain changes.
	mustAsk := len(args) == 0 || plan.IsInUse && !r.Discards
	if mustAsk && !isConfirmed && plan.HasWork() {
		if err := s.ask(); err != nil {
			return err
		}
	}
	if err := plan.Apply(); err != nil {
		return err
	}
	return s.tell()
}

// ask shows the plan, and fails unless the user agrees to it.
func (s settling) ask() error {
	out, count := bufio.NewWriter(os.Stdout), len(s.Copies)
	if !s.Discards {
		s.writePatches(out)
	}
	for _, it := range s.Items {
		if it.Err != nil {
			fmt.Fprintf(out, "would keep  %s: %s\n", s.names.name(it.Path, it.IsDir), report.Escape(it.Err.Error()))
		} else if !it.IsSkipped {
			count++
			fmt.Fprintf(out, "would %s  %s\n", s.verb, s.describe(it))
		}
	}
	for _, c := range s.Copies {
		fmt.Fprintf(out, "would copy  %s  (from the private directory)\n", s.names.name(c.Path, false))
	}
	if err := out.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%s%s %s? [y/N] ", prefix, s.verb, report.Count(count, "change"))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a refusal
	if !strings.HasSuffix(answer, "\n") || !term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(os.Stderr)
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		say("nothing was changed; answer y, or add --yes")
		return errNo
	}
	return nil
}

func (s settling) writePatches(out io.Writer) {
	style := report.StyleFor(os.Stdout)
	for _, it := range s.Items {
		if it.Err == nil {
			patch, _ := it.Patch(s.Root) // describe gives the reason
			fmt.Fprint(out, style.Patch(patch))
		}
	}
}

// describe names a path, with what a patch cannot show.
func (s settling) describe(it *accept.Item) string {
	words := []string{string(it.Effect)}
	if it.IsSetAside {
		words = append(words, "set aside")
	}
	if before, after := it.Real.Mode&0o777, it.Own.Mode&0o777; it.Real.Kind() == it.Own.Kind() && before != after {
		words = append(words, fmt.Sprintf("mode %03o to %03o", before, after))
	}
	if err := cmp.Or(it.Real.Err, it.Own.Err); err != nil {
		words = append(words, "not shown: "+report.Escape(err.Error()))
	}
	if it.IsStillHeld {
		words = append(words, "a session's later changes stay held")
	}
	return fmt.Sprintf("%s  (%s)", s.names.name(it.Path, it.IsDir), strings.Join(words, ", "))
}

func (s settling) tell() error {
	done := 0
	tell := func(line string) {
		if done++; done <= maxTold {
			fmt.Println(line)
		}
	}
	for _, it := range s.Items {
		if it.IsSkipped {
			say(fmt.Sprintf("skipped %s, which is a FIFO or a socket; contain discard drops it", it.Path))
		} else if it.Err == nil {
			tell(s.verb + "ed  " + s.describe(it))
		}
	}
	for _, c := range s.Copies {
		if c.HasArrived {
			tell("copied  " + s.names.name(c.Path, false))
		} else if c.Left == nil {
			say("the private " + c.Path + " has nothing to copy")
		}
	}
	if done > maxTold {
		fmt.Printf("and %d more\n", done-maxTold)
	}
	failures := s.Failures()
	for _, failure := range failures {
		say(strings.TrimPrefix(failure.Error(), s.Root+"/"))
	}
	if done > 0 {
		say(fmt.Sprintf("%s %sed; contain undo reverses that", report.Count(done, "change"), s.verb))
	}
	if failures != nil {
		return errNo
	}
	return nil
}
