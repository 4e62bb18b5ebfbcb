package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// Run is Start and then Wait.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Wait waits until the command has exited and nothing is left of its session. If the command did not succeed, the
// error is an *ExitError. Further calls, from any goroutine, return the same error.
//
// As in os/exec, Wait also waits for a Stdin that is not a file to be read to its end, but not beyond Timeout,
// WaitDelay or the end of the context.
func (c *Cmd) Wait() error {
	r := c.remote.Load()
	if r == nil {
		return errNotStarted
	}
	r.waited.Do(func() {
		err := r.wait()
		cancellation := <-r.cancellation
		if r.result == nil {
			r.outcome = err
		} else {
			r.outcome = cmp.Or(c.conclude(*r.result), cancellation, err)
		}
		inputErr := c.awaitInput(r)
		r.outcome = cmp.Or(r.outcome, inputErr)
		closeAll(c.parentEnds)
	})
	return r.outcome
}

// watchContext cancels the command when its context is done. It returns the error for Wait to return if the command
// still succeeds.
func (c *Cmd) watchContext(r *remote) (outcome error) {
	select {
	case <-r.finished:
		return nil
	case <-c.context().Done():
	}
	if c.Cancel != nil {
		if err := c.Cancel(); err == nil {
			outcome = c.context().Err()
		} else if !errors.Is(err, os.ErrProcessDone) {
			outcome = fmt.Errorf("launcher: canceling Cmd: %w", err)
		}
	}
	select {
	case <-r.finished:
	case <-after(c.WaitDelay):
		_ = c.Signal(os.Kill)
	}
	return outcome
}

func (c *Cmd) awaitInput(r *remote) error {
	if r.fed == nil {
		return nil
	}
	select {
	case err := <-r.fed:
		return err
	case <-after(c.WaitDelay):
		return exec.ErrWaitDelay
	case <-r.expiry:
	case <-c.context().Done():
	}
	return nil
}

// after is time.After, but never for a delay of zero.
func after(delay time.Duration) <-chan time.Time {
	if delay <= 0 {
		return nil
	}
	return time.After(delay)
}
