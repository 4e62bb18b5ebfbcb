// Package getent puts a question to the C library, which alone can load the name-service modules.
package getent

import (
	"context"
	"errors"
	"io"
	"os/exec"
)

// Run returns what getent prints. Neither PATH nor this process's environment is used, since they may lead into the
// project. An error means that the library could not be asked, and not that it found nothing.
func Run(ctx context.Context, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "/usr/bin/getent", args...)
	cmd.Dir, cmd.Env = "/", append([]string{}, env...) // a nil Env would mean this process's
	output, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	defer cmd.Wait() //nolint:errcheck // the supervisor's reaper may take the status first, and the output says all
	text, err := io.ReadAll(output)
	return string(text), errors.Join(err, ctx.Err())
}
