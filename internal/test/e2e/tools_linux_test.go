package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sameAsOutside runs a script on two copies of a project, one of them with only the project and exec:full granted.
func sameAsOutside(t *testing.T, tools string, files map[string]string, script string) (*fixture, result) {
	t.Helper()
	f, twin := newFixture(t), newSerialFixture(t)
	f.needTools(strings.Fields(tools)...)
	for name, text := range files {
		f.write(name, text)
		twin.write(name, text)
	}
	outside := twin.outside().patient().sh("set -e\n" + script).succeeds()
	require.NotEmpty(t, outside.stdout)
	return f, f.contain(execFull).patient().sh("set -e\n" + script).succeeds().prints(outside.stdout)
}

var cProject = map[string]string{
	"Makefile": "hello: main.o greet.o\n\tgcc -o $@ $^\n%.o: %.c\n\tgcc -O1 -c $<\n",
	"main.c":   "void greet(void);\nint main(void) { greet(); }\n",
	"greet.c":  "#include <stdio.h>\nvoid greet(void) { puts(tmpfile() ? \"hello\" : \"no tmpfile\"); }\n",
}

func TestToolsMainJob(t *testing.T) {
	f := newFixture(t)
	f.needTools("git", "make", "gcc")
	for name, text := range cProject {
		f.write(name, text)
	}
	r := f.outside().patient().run(containPath, "--grant", "fs:rw:~/Projects/app", "--grant", "exec:full",
		"--", "sh", "-c", "git init && make && git add -A").succeeds()
	assert.NotContains(t, r.stderr, "contain:")
	f.outside().sh("git ls-files && ./hello").prints("Makefile\ngreet.c\ngreet.o\nhello\nmain.c\nmain.o\nhello\n")
}

func TestToolsGit(t *testing.T) {
	f, r := sameAsOutside(t, "git", map[string]string{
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
	assert.Equal(t, []string{"--grant", "fs:ro:" + f.home + "/.gitconfig"}, r.blocked("", f.home+"/.gitconfig").Policy.Flags)
}

func TestToolsMake(t *testing.T) {
	_, r := sameAsOutside(t, "make gcc", cProject, "make -s -j2; ./hello; make; ls -A")
	assert.Empty(t, r.stderr)
}

func TestToolsPythonVenv(t *testing.T) {
	// Debian packages this apart from Python.
	newSerialFixture(t).need(exec.Command("/usr/bin/python3", "-c", "import ensurepip").Run() == nil, "Python's ensurepip")
	sameAsOutside(t, "/usr/bin/python3", map[string]string{"../../.config/pip/pip.conf": "[global]\ntimeout = 5\n"}, `
		/usr/bin/python3 -m venv env
		env/bin/python -c 'import sys; print(sys.prefix != sys.base_prefix)'
		env/bin/pip --disable-pip-version-check list
		ls env/bin`)
}

func TestToolsPythonProcessPool(t *testing.T) {
	_, r := sameAsOutside(t, "/usr/bin/python3", map[string]string{"pool.py": `
import multiprocessing

if __name__ == "__main__":
    for method in "fork", "spawn":
        context = multiprocessing.get_context(method)
        with context.Lock(), context.Pool(2) as pool:
            print(method, pool.map(abs, range(-5, 5)))
`}, "/usr/bin/python3 pool.py")
	assert.Empty(t, r.stderr)
}

func TestToolsNodeWithChildren(t *testing.T) {
	sameAsOutside(t, "node", map[string]string{"main.js": `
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
	_, r := sameAsOutside(t, "tar cp find", map[string]string{"tree/deep/file": "text\n", "tree/locked/file": "text\n"}, `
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
	assert.Empty(t, r.stderr)
}

// A trapped call that a child's exit interrupts would make test -f fail.
func TestToolsDashUnderLoad(t *testing.T) {
	f := newFixture(t)
	f.needTools("dash")
	f.write("file", "text")
	r := f.contain(execFull).unaudited().patient().run("dash", "-c", `
		round=0
		while [ $round -lt 1000 ]; do
			true & /bin/true &
			for check in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; do test -f file || echo "lost the file"; done
			echo text | { read -r line; echo "$line" >last; } || echo "lost a pipeline"
			round=$((round + 1))
		done
		wait
		echo $round`).succeeds().prints("1000\n")
	assert.Empty(t, r.stderr)
}
