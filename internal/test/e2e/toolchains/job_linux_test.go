package toolchains

import (
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// These are the small jobs. Those that need more tools or time are in job_heavy_linux_test.go.

const gitChores = `
echo change >>"$(git rev-parse --show-toplevel)/top"; git stash -q; git stash pop -q
git commit -qam second; git commit -q --allow-empty -m third; git branch extra; git gc -q; git branch -qD extra
GIT_SEQUENCE_EDITOR="sed -i 2s/pick/fixup/" git rebase -qi HEAD~2; git log -1 --format='%s by %an'`

const gitHook = `printf '#!/bin/sh\necho the hook ran\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; `

var gitFiles = map[string]string{"top": "top\n", "sub/file": "file\n"}

func TestToolsJobsWithGit(t *testing.T) {
	runJobs(t, map[string]projectJob{
		"chores": {files: gitFiles, script: gitChores, want: "second by A"},
		"in a subdirectory": {
			files: gitFiles, setup: gitHook, dir: "sub", script: gitChores, want: "the hook ran",
			check: "test -f ../top",
		},
		"in a worktree": {
			files: gitFiles, setup: gitHook + "git worktree add -q ../tree", dir: "../tree/sub",
			script: gitChores +
				"; git worktree prune; fails cat ../../app/top; touch ../../app/.git/hooks/post-commit",
			want:  "the hook ran",
			check: `test -z "$(git status --porcelain)"; test ! -e ../../app/.git/hooks/post-commit`,
		},
		"in a submodule": {
			files: gitFiles, dir: "lib/sub", script: gitChores, want: "second by A",
			setup: "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; " +
				"git config submodule.lib.ignore all",
		},
		"push over HTTP": {
			setup:    `git init -q --bare "$HOME/../remotes/app.git"; git remote add origin "$SERVER/git/app.git"`,
			usesHost: true,
			script:   "git push -u origin main", want: "main -> main",
			check: `git -C "$HOME/../remotes/app.git" rev-parse main`,
		},
		"push over ssh": {
			tools: "ssh", serve: startSSHServer,
			setup: `git init -q --bare "$HOME/../remotes/app.git"; git remote add origin forge:app.git`,
			flags: []string{"-p", "ssh"}, script: "git push -u origin main; fails cat ~/.ssh/id_ed25519",
			want:  "main -> main",
			check: `git -C "$HOME/../remotes/app.git" rev-parse main`,
		},
		"commit signed by ssh": {
			serve: startSSHAgent, flags: []string{"-p", "ssh"},
			setup:  "git config --global gpg.format ssh; git config --global user.signingKey ~/.ssh/id_ed25519.pub",
			script: "git commit -qS --allow-empty -m signed; git cat-file commit HEAD", want: "BEGIN SSH SIGNATURE",
		},
		"commit signed by gpg": {
			tools: "gpg gpg-agent", serve: endsGPGAgent, flags: []string{"-p", "gpg"},
			setup: "gpg -q --batch --passphrase '' --quick-generate-key 'A <a@example.test>' ed25519; " +
				"gpgconf --kill gpg-agent",
			script: `git commit -qS --allow-empty -m signed; git cat-file commit HEAD
				test -z "$(gpg --batch --export-secret-keys 2>/dev/null)"; fails ls ~/.gnupg/private-keys-v1.d`,
			want: "BEGIN PGP SIGNATURE", check: `git verify-commit HEAD; test -n "$(gpg --batch --export-secret-keys)"`,
		},
	})
}

// endsGPGAgent stops the agent of the scratch home, which gpg starts by itself.
func endsGPGAgent(f *Fixture, _ *[]string) []string {
	f.T.Cleanup(func() { askToEnd(f, "gpgconf", "--homedir", f.Home+"/.gnupg", "--kill", "gpg-agent") })
	return nil
}

var nodeFiles = map[string]string{"package.json": WithDep}

func TestToolsJobsWithNode(t *testing.T) {
	runJobs(t, map[string]projectJob{
		"npm offline": {
			tools: "npm", files: nodeFiles, ignored: "node_modules", setup: "npm install; rm -r node_modules",
			script: "npm ci --offline; " + UsesDep, want: DepAnswer,
		},
		"npm from a registry": {
			tools: "npm", files: nodeFiles, ignored: "node_modules package-lock.json", usesHost: true,
			script: "npm install; " + UsesDep, want: DepAnswer,
		},
		"a package of a monorepo": {
			tools: "npm", ignored: "node_modules", setup: "npm install", dir: "packages/web",
			script: "npm test", want: DepAnswer,
			files: map[string]string{
				"package.json": `{"private": true, "workspaces": ["packages/*"], ` +
					`"dependencies": {"dep": "1.0.0"}}`,
				"packages/web/package.json": `{"name": "web", "scripts": {"test": "node main.js"}}`,
				"packages/web/main.js": `const server = require("http").createServer((_, ` +
					`reply) => reply.end("the answer is " + require("dep")))
					server.listen(0, async () => { console.log(await (await fetch("http://localhost:" + ` +
					`server.address().port)).text()); process.exit() })`,
			},
		},
	})
}

const javaProgram = `import java.net.*;
public class Main {
	public static void main(String[] arguments) throws Exception {
		javax.net.ssl.SSLContext.getDefault();
		for (NetworkInterface each : java.util.Collections.list(NetworkInterface.getNetworkInterfaces()))
			if (each.isLoopback() && each.isUp()) System.out.println("found " + each.getName());
		new DatagramSocket(0).close();
	}
}`

func TestToolsJobsWithOtherTools(t *testing.T) {
	runJobs(t, map[string]projectJob{
		"javac and java": {
			tools: "javac", files: map[string]string{"Main.java": javaProgram}, ignored: "*.class",
			script: "javac Main.java; java Main", want: "found lo",
		},
		"redis": {
			tools: "redis-server", want: "PONG", serve: withFreePort,
			script: `redis-server --port "$PORT" --save '' >/dev/null &
				until redis-cli -p "$PORT" ping 2>/dev/null; do kill -0 $!; sleep 0.05; done; ` +
				`redis-cli -p "$PORT" shutdown; wait`,
		},
		"a script in /tmp": {
			tools: "cc /usr/bin/python3", ignored: "built", want: "/tmp/work hello from /tmp/work/venv/bin/tool",
			check: "./built",
			files: map[string]string{"setup.py": "", "main.c": "int main(void) { return 0; }\n"},
			script: `project=$PWD; mkdir /tmp/work; cd /tmp/work; cc -o built "$project/main.c"; ` +
				`/tmp/work/built; mv built "$project"
				/usr/bin/python3 -m venv --without-pip /tmp/work/venv
				printf '#!/tmp/work/venv/bin/python\nimport os, sys; ` +
				`print(os.getcwd(), "hello from", sys.argv[0])\n' >venv/bin/tool
				chmod +x venv/bin/tool; /tmp/work/venv/bin/tool`,
		},
		"prove": {
			tools: "prove", files: map[string]string{"t/one.t": "use Test::More tests => 1; " +
				"use File::Temp 'tempdir'; ok -d tempdir;"}, script: "prove", want: "Result: PASS",
		},
	})
}

func withFreePort(f *Fixture, _ *[]string) []string {
	listener, err := net.Listen("tcp", ":0")
	require.NoError(f.T, err)
	defer listener.Close()
	return []string{fmt.Sprint("--env=PORT=", listener.Addr().(*net.TCPAddr).Port)}
}
