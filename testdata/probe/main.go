//go:build linux

// Probe makes the system calls that the acceptance tests ask for, with no library in between.
//
//	probe NAME [ARG...] [then NAME [ARG...]]...
//
// Each step prints a line: "ok" and its value, or the name of the errno, which ends the run with status 1.
// The argument @N stands for the value of step N, and @parent for the parent's process id.
// After exec or spawn and its path, all that follows is passed on as it is.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A command returns the value to print after "ok", or nil for none.
type command func(args []string) (any, error)

var commands = map[string]command{}

// register adds a subcommand. In usage, the name is followed by a word for each argument; optional ones are in
// brackets.
func register(usage string, run command) {
	words := strings.Fields(usage)
	if commands[words[0]] != nil {
		panic("two subcommands are named " + words[0])
	}
	required := len(words) - 1 - strings.Count(usage, "[")
	commands[words[0]] = func(args []string) (any, error) {
		if len(args) < required {
			fatal("usage: " + usage)
		}
		return run(args)
	}
}

// Steps build on each other, and some kernel state belongs to a thread.
func init() { runtime.LockOSThread() }

func init() { register("attempt NAME [ARG...]", attempt) }

// attempt runs a step that must fail, and has the name of its errno for a value.
func attempt(step []string) (any, error) {
	_, err := runStep(step, nil)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return unix.ErrnoName(errno), nil
	}
	return nil, cmp.Or(err, errors.New("the attempt succeeded"))
}

func main() {
	values := map[string]string{"@parent": strconv.Itoa(os.Getppid())}
	steps := splitSteps(os.Args[1:])
	for i, step := range steps {
		value, err := runStep(step, values)
		var errno unix.Errno
		switch {
		case errors.As(err, &errno) && i < len(steps)-1:
			// An early failure must not pass for the refusal of the last step.
			fmt.Printf("%s in step %d\n", unix.ErrnoName(errno), i+1)
			os.Exit(1)
		case errors.As(err, &errno):
			fmt.Println(unix.ErrnoName(errno))
			os.Exit(1)
		case err != nil:
			fatal(err)
		case value == nil:
			fmt.Println("ok")
		default:
			values["@"+strconv.Itoa(i+1)] = fmt.Sprint(value)
			fmt.Println("ok", value)
		}
	}
}

func splitSteps(args []string) [][]string {
	end := slices.Index(args, "then")
	if end < 0 || handsOver(args) {
		return [][]string{args}
	}
	return append([][]string{args[:end]}, splitSteps(args[end+1:])...)
}

// handsOver reports whether a step gives the rest of the command line to another program.
func handsOver(step []string) bool {
	return step[0] == "exec" || step[0] == "spawn" || step[0] == "exec-without-getfd"
}

func runStep(step []string, values map[string]string) (any, error) {
	if len(step) == 0 || commands[step[0]] == nil {
		return nil, fmt.Errorf("no subcommand in %q", step)
	}
	for i, arg := range step {
		if value, ok := values[arg]; ok && (i == 1 || !handsOver(step)) {
			step[i] = value
		}
	}
	return commands[step[0]](step[1:])
}

// number reads an integer written as in Go.
func number(text string) int {
	n, err := strconv.ParseInt(text, 0, 64)
	if err != nil {
		fatal(err)
	}
	return int(n)
}

func fatal(cause any) {
	fmt.Fprintln(os.Stderr, "probe:", cause)
	os.Exit(2)
}
