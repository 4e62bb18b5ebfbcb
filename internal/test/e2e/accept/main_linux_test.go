// Package accept tests what the user does with held changes: listing, accepting, discarding and undoing them.
package accept

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestMain(m *testing.M) { Main(m) }

const (
	stripeKey = "sk_live_decoy0123456789abcdefDECOY"
	dbSecret  = "decoyZq81Lm0Pw7Xv3Rt9Yb2"
	dotenv    = "PORT=3000\nSTRIPE_KEY=" + stripeKey + "\nDB_PASSWORD=" + dbSecret + "\n"
)

type project struct{ *Fixture }

// newProject returns a repository that has a dotenv file and an editor's settings.
func newProject(t *testing.T) project {
	p := project{NewFixture(t)}
	p.NeedTools("git")
	p.Outside().Sh("git init -q . && mkdir -p .vscode/sub && echo a >.vscode/a && echo b >.vscode/sub/b").Succeeds()
	p.Write(".env", dotenv)
	return p
}

// session runs a script under -P, which must succeed.
func (p project) session(script string) Result {
	p.T.Helper()
	return p.AsProject().Sh(script).Succeeds()
}

// does runs a subcommand that must succeed, and returns its output.
func (p project) does(args ...string) string {
	p.T.Helper()
	return p.Subcommand(args...).Succeeds().Stdout
}

// answering runs a subcommand with some input.
func (p project) answering(input string, args ...string) Result {
	withInput := func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(input) }
	return p.Outside().With(withInput).Run(append([]string{ContainPath}, args...)...)
}

// asking starts a subcommand, and returns once it has asked its question.
func (p project) asking(args ...string) (agree func() Result) {
	process := p.Outside().Start(append([]string{ContainPath}, args...)...)
	p.Eventually("the question", func() bool { return strings.Contains(process.Stderr.String(), "[y/N]") })
	return func() Result {
		_, _ = process.Stdin.Write([]byte("y\n")) // a command that has ended shows in the result
		return process.Wait()
	}
}

// held returns the lines of contain changes for what is held or set aside.
func (p project) held() (lines []string) {
	for line := range strings.Lines(p.does("changes")) {
		if strings.Contains(line, "(held") || strings.Contains(line, "(set aside") {
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
	}
	return lines
}

func (p project) mode(path string) os.FileMode {
	info, err := os.Lstat(p.Path(path))
	if err != nil {
		p.T.Fatal(err)
	}
	return info.Mode()
}

// describeTree prints all that a session can tell of the project's files.
const describeTree = `find . -name .git -prune -o ! -name .env -printf '%p %y %m %l\n' | sort
	find . -name .git -prune -o -type f ! -name .env -print | sort | xargs cat`
