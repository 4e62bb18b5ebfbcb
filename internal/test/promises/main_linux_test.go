package promises

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// binDir holds today's contain.
var binDir string

func TestMain(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, "promises:", err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	if binDir, err = os.MkdirTemp("", "promises-bin"); err != nil {
		return err
	}
	defer os.RemoveAll(binDir)
	if err := build(checkout, binDir); err != nil {
		return err
	}
	m.Run()
	return nil
}

func build(source, dir string) error {
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", dir+"/", "./cmd/contain")
	cmd.Dir, cmd.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}
