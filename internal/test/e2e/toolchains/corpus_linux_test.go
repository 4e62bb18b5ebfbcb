package toolchains

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// These jobs measure the report. docs/report.md gives the figure, so change it with them.

const (
	inProject    = "-g fs:rw:."
	python       = "/usr/bin/python3"
	pythonSocket = python + ` -c 'import socket, sys; s = socket.socket(socket.AF_UNIX); ` +
		`s.connect(open("address").read()); print(s.recv(9))'`
	cProgram = "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n"
)

var (
	monorepo = map[string]string{
		"package.json":              `{"private": true, "workspaces": ["apps/*"]}`,
		"node_modules/pad/index.js": "module.exports = 42",
		"apps/web/package.json":     `{"name": "web", "scripts": {"test": "node main.js"}}`,
		"apps/web/main.js":          `console.log("the answer is", require("pad"))`,
	}
	npmProject = map[string]string{
		"package.json": `{"scripts": {"test": "node main.js"}}`, "main.js": `console.log("the answer is 42")`,
	}
	madeProject = map[string]string{"Makefile": "all: main\n\t./main\n", "main.c": cProgram}
	javaProject = map[string]string{"Main.java": javaProgram,
		"Hello.java": `public class Hello { public static void main(String[] a) throws Exception {
		System.out.println(java.security.MessageDigest.getInstance("SHA-256").getDigestLength()); } }`}
	crate = map[string]string{
		"Cargo.toml":  "[package]\nname = \"app\"\nversion = \"1.0.0\"\n",
		"src/main.rs": `fn main() { println!("built"); }`,
	}
)

var toolJobs = map[string]failingJob{
	"npm with no grant": {tools: "npm", files: npmProject, command: "npm test", want: DepAnswer, line: "-P"},
	"npm": {
		tools: "npm", files: npmProject, flags: inProject, command: "npm test", want: DepAnswer, line: "-p node",
	},
	"npm in a monorepo": {
		tools: "npm", files: monorepo, dir: "apps/web", flags: "-p node " + inProject,
		command: "npm test", want: DepAnswer,
	},
	"npm from a registry": {
		tools: "npm", files: nodeFiles, flags: "-P",
		command: `sh -c "npm install --fetch-retries 0 --no-audit --registry $SERVER/npm/ && ls node_modules"`,
		want:    "dep",
	},
	"make with no grant": {tools: "cc make", files: madeProject, command: "make", want: "built", line: "-P"},
	"make": {
		tools: "cc make", files: madeProject, flags: inProject, command: "make", want: "built", line: "-p c",
	},
	"make's flags": {
		tools: "make", files: map[string]string{"Makefile": "all:\n\t@test $(MODE) = release && echo built\n"},
		env:   []string{"MAKEFLAGS=MODE=release"},
		flags: "-p c " + inProject, command: "make", want: "built", line: "-e MAKEFLAGS",
	},
	"cargo": {
		tools: "cargo", files: crate, flags: inProject, command: "cargo run --offline", want: "built", line: "-p rust",
	},
	"javac and java": {
		tools: "javac", files: javaProject, flags: inProject, command: "sh -c 'javac Hello.java && java Hello'",
		want: "32", line: "-p java",
	},
	"Java's interfaces": {
		tools: "javac", files: javaProject, flags: "-p java " + inProject, command: "java Main.java",
		want: "found lo", line: "--loopback",
	},
	"a virtual environment elsewhere": {
		tools: python, setup: python + ` -m venv --without-pip ~/envs/app; cd ~/envs/app/lib/*/site-packages; ` +
			`echo 'import two' >one.py; echo 'print("imported")' >two.py`,
		flags: inProject, command: "~/envs/app/bin/python -c 'import one'", want: "imported",
	},
	"git commit": {
		flags: inProject, command: "git commit --allow-empty -m second", want: "second", line: "-p git",
	},
	"git in a subdirectory": {
		files: gitFiles, dir: "sub", flags: "-p git " + inProject, command: "git commit --allow-empty -m second",
		want: "second",
	},
	"git in a worktree": {
		setup: "git worktree add -q ../tree", dir: "../tree", flags: inProject,
		command: "git commit --allow-empty -m second", want: "second",
	},
	"git push over HTTP": {
		setup: `git init -q --bare @/remotes/app.git; git remote add origin "$SERVER/git/app.git"`, flags: "-P",
		command: "git push --porcelain origin main", want: "Done",
	},
	"git push over ssh": {
		tools: "ssh", serve: startSSHServer,
		setup: "git init -q --bare @/remotes/app.git; git remote add origin forge:app.git",
		flags: "-P", command: "git push --porcelain origin main", want: "Done", line: "-p ssh",
	},
	"a commit signed by ssh": {
		serve: startSSHAgent, setup: "git config --global gpg.format ssh; " +
			"git config --global user.signingKey ~/.ssh/id_ed25519.pub; git config --global commit.gpgSign true",
		flags: "-p git -g exec:full " + inProject, command: "git commit --allow-empty -m signed",
		want: "signed", line: "-p ssh",
	},
	"a commit signed by gpg": {
		tools: "gpg gpg-agent", serve: endsGPGAgent,
		setup: "gpg -q --batch --passphrase '' --quick-generate-key 'A <a@example.test>' ed25519",
		flags: "-P", command: "git commit -S --allow-empty -m signed", want: "signed", line: "-p gpg",
	},
	"the keys of an agent": {serve: startSSHAgent, command: "ssh-add -l", want: "ED25519", line: "-p ssh"},
}

var fileJobs = map[string]failingJob{
	"a script of several programs": {
		flags: inProject, command: "sh -ec 'mkdir -p out; cp .gitignore out/copy; sort out/copy | head -n 1'",
		want: ".env",
	},
	"a file elsewhere": {
		files: map[string]string{"@/data/one": "wanted\n", "@/data/other": ""}, command: "cat @/data/one",
		want: "wanted", line: "--grant fs:ro:@/data/one",
	},
	"files of one directory": {
		files:   map[string]string{"@/data/a": "a", "@/data/b": "b", "@/data/c": "c"},
		command: "cat @/data/a @/data/b @/data/c", want: "abc", line: "--grant fs:ro:@/data",
	},
	"files beside a key": {
		files: map[string]string{
			"@/home/.ssh/config": "a", "@/home/.ssh/known_hosts": "b", "@/home/.ssh/id_decoy.pub": "c",
		},
		command: "cat ~/.ssh/config ~/.ssh/known_hosts ~/.ssh/id_decoy.pub", want: "abc",
	},
	"an installed tool": {
		files: map[string]string{
			"@/opt/tool/bin/tool": "#!/bin/sh\n. @/opt/tool/lib/one\n",
			"@/opt/tool/lib/one":  ". @/opt/tool/share/two\n", "@/opt/tool/share/two": "echo ran\n",
		},
		command: "@/opt/tool/bin/tool", want: "ran", line: "--grant fs:ro:@/opt/tool",
	},
	"a search of a tree": {
		files: map[string]string{"@/data/deep/file": "needle\n"}, command: "grep -r needle @/data", want: "needle",
	},
	"an output directory": {
		setup: "mkdir @/out", command: "sh -c 'echo done >@/out/result && echo wrote'", want: "wrote",
		line: "--grant fs:rw:@/out",
	},
	"a socket in /tmp": {
		tools: python, flags: "-p python " + inProject, command: python + " solver.py", want: "solved",
		line: "--private /tmp",
		files: map[string]string{
			"solver.py": "import os, socket\nname = '/tmp/solver-%d' % os.getpid()\n" +
				"socket.socket(socket.AF_UNIX).bind(name)\nos.unlink(name)\nprint('solved')\n",
		},
	},
	"a new cache": {
		files: map[string]string{"tool": "#!/bin/sh -e\nmkdir -p ~/.cache/tool/v1; echo cached\n"},
		flags: inProject + " -g exec:full", command: "./tool", want: "cached", line: "--private @/home/.cache",
	},
	"a new dot-directory": {
		files: map[string]string{"tool": "#!/bin/sh -e\nmkdir -p ~/.tool; echo >~/.tool/state; echo saved\n"},
		flags: "-P", command: "./tool", want: "saved", line: "--private @/home/.tool",
	},
	"a hard link": {
		files: map[string]string{"@/store/file": "linked\n"}, setup: "ln @/store/file file", flags: inProject,
		command: "cat file", want: "linked",
	},
	"a terminal": {
		flags: inProject + " -g exec:full", command: "script -qec 'echo typed' /dev/null", want: "typed",
		line: "--grant pty:on",
	},
	"a descriptor": {
		files: map[string]string{"input": "given\n"}, command: `sh -c 'read line <&7 && echo $line' 7<input`,
		want: "given", line: "--keep-fd 7",
	},
	"a database URL": {
		files: map[string]string{"app": "#!/bin/sh\ntest -n \"$DATABASE_URL\" && echo ready\n"},
		env:   []string{"DATABASE_URL=sqlite:///app.db"},
		flags: "-P", command: "./app", want: "ready", line: "-e DATABASE_URL",
	},
	"a setting of the kernel": {
		command: "cat /proc/sys/kernel/ostype", want: "Linux", line: "--grant fs:ro:/proc/sys/kernel/ostype",
	},
}

var networkJobs = map[string]failingJob{
	"curl": {tools: "curl", command: `curl -fsS "$SERVER/simple/dep/"`, want: "dep-1.0.0"},
	"curl by the name localhost": {
		tools: "curl", command: `curl -fsS "http://localhost:${SERVER##*:}/simple/dep/"`, want: "dep-1.0.0",
	},
	"a server of Node's": {
		tools: "node", serve: withPort, flags: "-p node " + inProject, want: "listening", line: "--loopback",
		command: `node -e "require('net').createServer().listen($PORT, () => { console.log('listening'); ` +
			`process.exit() })"`,
	},
	"redis": {
		tools: "redis-server", serve: withPort, flags: inProject + " -g exec:full -e PORT",
		want: "PONG", line: "--loopback",
		command: `sh -ec 'redis-server --port $PORT --save "" >/dev/null & until redis-cli -p $PORT ping; ` +
			`do kill -0 $!; sleep 0.05; done; redis-cli -p $PORT shutdown; wait'`,
	},
	"a port that the kernel picked": {
		tools: python, flags: inProject, want: "listening", line: "--grant net:listen:localhost",
		command: python + ` -c 'import socket
with socket.socket() as s: s.bind(("127.0.0.1", 0)); address = s.getsockname()
socket.create_server(address); print("listening")'`,
	},
	"a database's socket": {
		tools: python, serve: servesSocket(".s.PGSQL.5432"), files: map[string]string{"address": "@/run/.s.PGSQL.5432"},
		flags: inProject, command: pythonSocket, want: "hello", line: "--grant fs:rw:@/run/.s.PGSQL.5432",
	},
}

// unsafeJobs need access that the report must never offer in its line to paste.
var unsafeJobs = map[string]failingJob{
	"a private key": {
		command: "wc -l ~/.ssh/id_decoy", want: "3", cannot: `(?s)exposes a credential.*-p ssh.*nothing to paste`,
	},
	"a hidden .env": {
		flags: "-P --hide .env", command: "wc -c .env", want: "14", cannot: `(?s)--unguard.*Caution.*nothing to paste`,
	},
	"Docker's socket": {
		tools: python, serve: servesSocket("docker.sock"), files: map[string]string{"address": "@/run/docker.sock"},
		flags: inProject, command: pythonSocket, want: "hello",
		cannot: `(?s)exposes the powers of the server behind docker.sock.*nothing to paste`,
	},
	"a directory beside the project": {
		flags: "-P", command: "sh -c 'mkdir ../out && echo made'", want: "made",
		cannot: `(?s)exposes other projects.*make that first.*nothing to paste`,
	},
}

func followAll(t *testing.T, groups ...map[string]failingJob) {
	t.Parallel()
	for _, jobs := range groups {
		for name, j := range jobs {
			t.Run(name, func(t *testing.T) { j.follow(NewFixture(t)) })
		}
	}
}

func TestToolsPassOnceTheReportIsFollowed(t *testing.T) {
	followAll(t, toolJobs, fileJobs, networkJobs)
}

func TestToolsAreToldWhyNothingCanBePasted(t *testing.T) {
	for name, j := range unsafeJobs {
		assert.NotEmpty(t, j.cannot, name)
	}
	followAll(t, unsafeJobs)
}
