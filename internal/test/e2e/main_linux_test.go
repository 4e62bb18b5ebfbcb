package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// The binaries under test, and the directory that holds them.
var binDir, containPath, probePath string

func TestMain(m *testing.M) {
	if url := os.Getenv("GO_CLIENT"); url != "" {
		beGoClient(url)
	} else if url := os.Getenv(benchClient); url != "" {
		beBenchClient(url)
	} else if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) error {
	syscall.Umask(0o022)
	// After & or nohup these are ignored, which every command would inherit. A handler is not inherited.
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	dir := os.Getenv("CONTAIN_TEST_BIN")
	if dir == "" {
		var err error
		if dir, err = os.MkdirTemp("", "e2e-bin"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := buildInto(dir); err != nil {
			return err
		}
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	binDir, containPath, probePath = dir, dir+"/contain", dir+"/probe"
	// The tests wait for processes that wait for them. Package blocking says why that takes a timer.
	go func() {
		for range time.Tick(time.Second) {
		}
	}()
	m.Run()
	return nil
}

func buildInto(dir string) error {
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", dir+"/", "./cmd/contain", "./testdata/probe")
	build.Dir = "../../.."
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return os.Chmod(dir, 0o755)
}
