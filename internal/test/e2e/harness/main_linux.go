package harness

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

const module = "github.com/contain/contain/"

// The binaries under test, and the directory that has them. Main sets these before the first test.
var BinDir, ContainPath, ProbePath string

// Main is the TestMain of each package of end-to-end tests.
func Main(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) error {
	syscall.Umask(0o022)
	// After & or nohup these signals are ignored, which every command would inherit. A handler is not inherited.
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
	BinDir, ContainPath, ProbePath = dir, dir+"/contain", dir+"/probe"
	// The tests wait for processes that wait for the tests. Package blocking says why that takes a timer.
	go func() {
		for range time.Tick(time.Second) {
		}
	}()
	m.Run()
	return nil
}

// buildInto puts contain and the probe in dir. Go keeps the executables of go run in its build cache, unlike those of
// go build, so they are linked once for all the packages of tests. With -exec cp, go run copies instead of running.
func buildInto(dir string) error {
	for _, program := range []string{"cmd/contain", "testdata/probe"} {
		build := exec.Command("go", "run", "-trimpath", "-exec", "cp", module+program, dir+"/"+path.Base(program))
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", program, err, output)
		}
	}
	return os.Chmod(dir, 0o755)
}
