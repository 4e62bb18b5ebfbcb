package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/lib/atomicfile"
	"github.com/contain/contain/internal/lib/jsonline"
	"github.com/contain/contain/launcher"
)

const (
	resultFlag    = "result"
	resultVersion = 1
)

// result is what --result writes. Every key is always there, as null if it does not apply.
type result struct {
	Version int `json:"v"`
	// Status is the exit status of contain. It is null until the run has ended.
	Status     *int             `json:"status"`
	ExitCode   *int             `json:"exit_code"`
	Signal     *string          `json:"signal"`
	TimedOut   bool             `json:"timed_out"`
	StartError *string          `json:"start_error"`
	Limit      *string          `json:"limit"`
	Usage      esauth.Usage     `json:"usage"`
	Blocked    []advice.Blocked `json:"blocked"`
}

func resultOf(cmd *launcher.Cmd, err error, status int) result {
	var e esauth.Ending
	if cmd.ProcessState != nil {
		e = cmd.ProcessState.Ending()
	} else if err != nil {
		e.StartError = err.Error()
	}
	orNull := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	return result{
		Status: &status, ExitCode: e.ExitCode, Signal: orNull(e.Signal), TimedOut: e.TimedOut,
		StartError: orNull(e.StartError), Limit: orNull(e.Limit), Usage: *cmp.Or(e.Usage, new(esauth.Usage)),
	}
}

// resultFile may lie where the command can write. So the file is replaced whole once the session is over, in a
// directory that was opened before the session, and no symlink is followed.
type resultFile struct {
	name string
	dir  *os.Root
	// stream is set instead of dir, for a device, a descriptor or a FIFO.
	stream *os.File
}

// openResult returns nil if there is no name. It writes a result with no status, in case contain is killed outright.
func openResult(name string) (f *resultFile, err error) {
	if name == "" {
		return nil, nil
	}
	f = &resultFile{name: fromHome(name)}
	info, _ := os.Lstat(f.name)
	isDescriptor := regexp.MustCompile(`^/dev/(std(out|err)|fd/\d+)$|^/proc/self/fd/`).MatchString(name)
	if isDescriptor || info != nil && !info.Mode().IsRegular() && info.Mode()&fs.ModeSymlink == 0 {
		f.stream, err = os.OpenFile(f.name, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK, 0)
	} else if f.dir, err = os.OpenRoot(filepath.Dir(f.name)); err == nil {
		err = f.write(result{})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the result: %w", err)
	}
	return f, nil
}

func (f *resultFile) write(r result) error {
	r.Version, r.Blocked = resultVersion, append([]advice.Blocked{}, r.Blocked...)
	text, _ := json.Marshal(r) // a result has only plain values
	text = append(jsonline.EscapeControls(text), '\n')
	if f.stream != nil {
		_, err := f.stream.Write(text)
		return err
	}
	return atomicfile.Replace(f.dir, filepath.Base(f.name), 0o666, atomicfile.Bytes(text))
}

func (f *resultFile) finish(r result) error {
	if f == nil {
		return nil
	}
	err := f.write(r)
	if f.dir != nil {
		held, _ := f.dir.Stat(".")
		if now, _ := os.Stat(filepath.Dir(f.name)); now == nil || !os.SameFile(held, now) {
			err = errors.New("its directory has been removed or replaced")
		}
	}
	if err != nil {
		return fmt.Errorf("cannot write the result to %s: %w", f.name, err)
	}
	return nil
}

// recordUsageError looks for --result by itself, since the parser stops at the first bad flag.
func recordUsageError(args []string, cause error) {
	for i, arg := range args {
		// A word that is neither a flag nor the value of one starts the command.
		mayBeValue := i > 0 && strings.HasPrefix(args[i-1], "-") && !strings.Contains(args[i-1], "=")
		if arg == "--" || !strings.HasPrefix(arg, "-") && !mayBeValue {
			return
		}
		name, isGiven := strings.CutPrefix(arg, "--"+resultFlag+"=")
		if arg == "--"+resultFlag && i+1 < len(args) {
			name, isGiven = args[i+1], true
		}
		if isGiven {
			file, _ := openResult(name) // the usage error is the one to tell of
			_ = file.finish(resultOf(new(launcher.Cmd), cause, job.StatusFailure))
			return
		}
	}
}
