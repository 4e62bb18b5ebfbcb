package toolchains

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestToolsMainJob(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("git", "make", "gcc")
	for name, text := range CProject {
		f.Write(name, text)
	}
	r := f.Outside().Slow().Run(ContainPath, "--grant", "fs:rw:~/Projects/app", "--grant", "exec:full",
		"--", "sh", "-c", "git init && make && git add -A").Succeeds()
	assert.NotContains(t, r.Stderr, "contain:")
	f.Outside().Sh("git ls-files && ./hello").Prints("Makefile\ngreet.c\ngreet.o\nhello\nmain.c\nmain.o\nhello\n")
}

func TestToolsGit(t *testing.T) {
	f, r := SameAsOutside(t, "git", map[string]string{
		"src/a.txt":                "a\n",
		"../../.gitconfig":         "[color]\n\tui = never\n",
		"../../.config/git/ignore": "*.swp\n",
	}, `
		export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'
		git init -q -b main
		git config user.name test
		git config user.email test@example.invalid
		git add -A
		git commit -m first
		echo b >>src/a.txt
		git status --short
		git ls-files
		git clone -q . copy
		git -C copy log --format=%H`)
	assert.Equal(t, []string{"--grant", "fs:ro:" + f.Home + "/.gitconfig"},
		r.Blocked("", f.Home+"/.gitconfig").Policy.Flags)
}

func TestToolsMake(t *testing.T) {
	_, r := SameAsOutside(t, "make gcc", CProject, "make -s -j2; ./hello; make; ls -A")
	assert.Empty(t, r.Stderr)
}

func TestToolsPythonVenv(t *testing.T) {
	// Debian packages this apart from Python.
	NewSerialFixture(t).Need(exec.Command("/usr/bin/python3", "-c", "import ensurepip").Run() == nil,
		"Python's ensurepip")
	SameAsOutside(t, "/usr/bin/python3", map[string]string{"../../.config/pip/pip.conf": "[global]\ntimeout = 5\n"}, `
		/usr/bin/python3 -m venv env
		env/bin/python -c 'import sys; print(sys.prefix != sys.base_prefix)'
		env/bin/pip --disable-pip-version-check list
		ls env/bin`)
}

func TestToolsPythonProcessPool(t *testing.T) {
	_, r := SameAsOutside(t, "/usr/bin/python3", map[string]string{"pool.py": `
import multiprocessing

if __name__ == "__main__":
    for method in "fork", "spawn":
        context = multiprocessing.get_context(method)
        with context.Lock(), context.Pool(2) as pool:
            print(method, pool.map(abs, range(-5, 5)))
`}, "/usr/bin/python3 pool.py")
	assert.Empty(t, r.Stderr)
}

func TestToolsNodeWithChildren(t *testing.T) {
	SameAsOutside(t, "node", map[string]string{"main.js": `
const { execSync, fork } = require("child_process");
const fs = require("fs");

if (process.send) {
  fs.promises.readFile("note", "utf8").then((text) => process.send(text, () => process.disconnect()));
} else {
  console.log(execSync("echo from a shell | tee note").toString());
  fork(__filename).on("message", console.log).on("close", (status) => console.log("status", status));
}
`}, "node main.js")
}

func TestToolsTarAndCopy(t *testing.T) {
	_, r := SameAsOutside(t, "tar cp find", map[string]string{"tree/deep/file": "text\n", "tree/locked/file": "text\n"},
		`
		ln tree/deep/file tree/hard
		ln -s deep/file tree/soft
		ln -s /no/such/file tree/dangling
		mkfifo tree/fifo
		chmod 640 tree/deep/file
		chmod 555 tree/locked
		find tree -exec touch -h -d @1700000000 {} +
		tar czf tree.tgz tree
		mkdir unpacked
		tar xpzf tree.tgz -C unpacked
		cp -a tree copied
		find unpacked/tree copied -printf '%p %y %m %n %U %T@ %l\n' | sort
		cat copied/soft unpacked/tree/hard
		chmod -R u+w .`)
	assert.Empty(t, r.Stderr)
}

// A trapped call that a child's exit interrupts would make test -f fail.
func TestToolsDashUnderLoad(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("dash")
	f.Write("file", "text")
	r := f.Contain(ExecFull).Unaudited().Slow().Run("dash", "-c", `
		round=0
		while [ $round -lt 1000 ]; do
			true & /bin/true &
			for check in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; do test -f file || echo "lost the file"; done
			echo text | { read -r line; echo "$line" >last; } || echo "lost a pipeline"
			round=$((round + 1))
		done
		wait
		echo $round`).Succeeds().Prints("1000\n")
	assert.Empty(t, r.Stderr)
}
