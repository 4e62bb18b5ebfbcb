//go:build jobs

package toolchains

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// make test-jobs installs the tools for these, and runs them with the small ones.

func with(files map[string]string, more map[string]string) map[string]string {
	all := maps.Clone(files)
	maps.Copy(all, more)
	return all
}

// webJob has the usual front-end tools installed in the project.
func webJob(script, want string) projectJob {
	return projectJob{
		tools: "npm", ignored: "node_modules dist *.png", setup: `cp -R "$TOOLS/web/node_modules" .`,
		script: script, want: want,
		files: map[string]string{
			"package.json":     `{"name": "app", "version": "1.0.0"}`,
			"index.html":       `<p id="sum"></p><script type="module" src="/main.mjs"></script>`,
			"main.mjs":         `document.getElementById("sum").textContent = "sum " + (2 + 3)`,
			"sum.spec.mjs":     `import { test, expect } from "vitest"; test("sum", () => expect(2 + 3).toBe(5))`,
			"sum.test.js":      `test("sum", () => expect(2 + 3).toBe(5))`,
			"sum.ts":           "export const sum: number = 2 + 3\n",
			"eslint.config.js": "module.exports = [{}]\n",
			"watch.mjs": `import { createServer } from "vite"; import fs from "fs"
				const server = await createServer(); await server.listen()
				await fetch(server.resolvedUrls.local[0] + "main.mjs")
				server.watcher.on("change", () => { console.log("saw the change"); process.exit() })
				setInterval(() => fs.writeFileSync("main.mjs", fs.readFileSync("main.mjs")), 200)`,
			"browse.mjs": `import { createServer } from "vite"; import { chromium } from "playwright-core"
				const server = await createServer(); await server.listen()
				const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" }), ` +
				`page = await browser.newPage()
				await page.goto(server.resolvedUrls.local[0]); console.log(await page.textContent("#sum:not(:empty)"))
				await page.screenshot({ path: process.argv[2] }); await browser.close(); await server.close()`,
		},
	}
}

func TestToolsHeavyJobsWithNode(t *testing.T) {
	browse := webJob("node browse.mjs inside.png", "sum 5")
	browse.flags, browse.check = []string{"-p", "browser"}, "node browse.mjs outside.png; cmp inside.png outside.png"
	berryFiles := with(nodeFiles, map[string]string{"yarn.lock": ""})
	berrySettings := `printf 'npmRegistryServer: %s/npm\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: ` +
		`false\nenableImmutableInstalls: false\n' "$SERVER" >~/.yarnrc.yml
		mkdir .yarn; cp "$TOOLS/web/node_modules/@yarnpkg/cli-dist/bin/yarn.js" .yarn/yarn.cjs; ` +
		`echo 'yarnPath: .yarn/yarn.cjs' >.yarnrc.yml; `
	runJobs(t, map[string]projectJob{
		"vite build": webJob("npx vite build", "built in"),
		"vite dev":   webJob("node watch.mjs", "saw the change"),
		"vitest":     webJob("NO_COLOR=1 npx vitest run sum.spec", "1 passed"),
		"jest":       webJob("npx jest sum.test", "1 passed"),
		"eslint":     webJob("npx eslint main.mjs; echo clean", "clean"),
		"tsc":        webJob("npx tsc --noEmit --types '' sum.ts; echo typed", "typed"),
		"playwright": browse,
		"pnpm offline": {
			tools: "pnpm", files: nodeFiles, ignored: "node_modules", setup: "pnpm install; rm -r node_modules",
			script: "pnpm install --offline; " + UsesDep, want: DepAnswer,
			check: "pnpm install --offline | grep -i 'up to date'",
		},
		"pnpm up to date": {
			tools: "pnpm", files: nodeFiles, ignored: "node_modules", setup: "pnpm install; touch node_modules/kept",
			script: "pnpm install", want: "up to date",
			check: "pnpm install | grep -i 'up to date'; test -e node_modules/kept",
		},
		"pnpm from a registry": {
			tools: "pnpm", files: nodeFiles, ignored: "node_modules pnpm-lock.yaml", usesHost: true,
			script: "pnpm install; " + UsesDep, want: DepAnswer,
		},
		"yarn 1 offline": {
			tools: "yarn", files: nodeFiles, ignored: "node_modules",
			setup:  `yarn config set registry "$SERVER/npm/"; yarn install; rm -r node_modules`,
			script: "yarn install --offline; " + UsesDep, want: DepAnswer,
		},
		"yarn 1 from a registry": {
			tools: "yarn", files: nodeFiles, ignored: "node_modules yarn.lock",
			setup: `yarn config set registry "$SERVER/npm/"`, usesHost: true,
			script: "yarn install; " + UsesDep, want: DepAnswer,
		},
		"yarn 4 offline": {
			tools: "yarn", files: berryFiles, ignored: ".pnp.* install-state.gz", setup: berrySettings + "yarn install",
			script: "yarn " + UsesDep + "; rm .pnp.cjs; yarn install; yarn " + UsesDep, want: DepAnswer,
			check: "yarn " + UsesDep,
		},
		"yarn 4 from a registry": {
			tools: "yarn", files: berryFiles, ignored: ".pnp.* install-state.gz",
			setup:    berrySettings + "git update-index --assume-unchanged yarn.lock package.json",
			usesHost: true, script: "yarn install; yarn " + UsesDep, want: DepAnswer,
		},
		"bun from a registry": {
			tools: "bun", files: nodeFiles, ignored: "node_modules bun.lock", usesHost: true,
			script: "bun install; " + UsesDep, want: DepAnswer,
		},
		"bun offline": {
			tools: "bun", files: nodeFiles, ignored: "node_modules", setup: "bun install; rm -r node_modules",
			script: "bun install; " + UsesDep, want: DepAnswer,
		},
	})
}

func TestToolsHeavyJobsWithPython(t *testing.T) {
	project := map[string]string{
		"pyproject.toml": "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\n" +
			"dependencies = [\"dep\"]\n",
	}
	const index = `mkdir -p ~/.config/uv; echo "index-url = \"$SERVER/simple\"" >~/.config/uv/uv.toml; `
	runJobs(t, map[string]projectJob{
		"pytest with xdist": {
			tools: "pytest", ignored: "__pycache__ .pytest_cache", script: "pytest -n 2", want: "2 passed",
			files: map[string]string{
				"pytest.ini": "",
				"test_it.py": "def test_one(tmp_path): (tmp_path / 'x').touch()\ndef test_two(): pass\n",
			},
		},
		"uv run": {
			tools: "uv", files: project, ignored: ".venv", setup: index + "uv sync",
			script: "uv run dep", want: DepAnswer,
		},
		"uv sync offline": {
			tools: "uv", files: project, ignored: ".venv", setup: index + "uv sync; rm -r .venv",
			script: "uv sync --offline; .venv/bin/dep", want: DepAnswer,
		},
		"uvx": {tools: "uvx", files: project, setup: index + "uvx dep", script: "uvx --offline dep", want: DepAnswer},
		"poetry run": {
			tools: "poetry", files: project, script: "poetry run dep", want: DepAnswer,
			setup: `poetry source add local "$SERVER/simple"; POETRY_KEYRING_ENABLED=false poetry install --no-root`,
		},
		"jupyter": {
			tools: "jupyter", script: "jupyter nbconvert --execute --to markdown --stdout book.ipynb", want: DepAnswer,
			files: map[string]string{"book.ipynb": `{"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [
				{"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": null, "source": ` +
				`"print('the answer is', 6 * 7)"}]}`},
		},
	})
}

func TestToolsHeavyJobsWithGo(t *testing.T) {
	files := map[string]string{
		"go.mod": "module app\n\ngo 1.22\n",
		"cmd/main.go": "package main\n\n// static int answer(void) { return 42; }\nimport \"C\"\n\nfunc main() {\n" +
			"\tprintln(\"the answer is\", C.answer())\n}\n",
		"app_test.go": `package app
			import ("net"; "net/http"; "os"; "testing")
			func TestServes(t *testing.T) {
				listener, err := net.Listen("tcp", ":"+os.Getenv("PORT"))
				if err != nil { t.Fatal(err) }
				go http.Serve(listener, nil)
				if _, err := http.Get("http://localhost:" + os.Getenv("PORT")); err != nil { t.Fatal(err) }
			}`,
	}
	const quiet = "go telemetry off; "
	runJobs(t, map[string]projectJob{
		"cgo, from a subdirectory, warm": {
			tools: "go cc", files: files, dir: "cmd", ignored: "cmd/cmd", setup: quiet + "cd cmd; go build; rm cmd",
			script: `go build -x 2>"$TMPDIR/log"; fails grep 'compile.* -p runtime ' "$TMPDIR/log"; ./cmd`,
			want:   DepAnswer,
		},
		"race, listening on every address": {
			tools: "go cc", files: files, serve: withFreePort, setup: quiet, script: "go test -race .",
			want: "ok  \tapp",
		},
		"delve": {
			tools: "go dlv", files: files, setup: quiet, want: DepAnswer,
			script: `printf 'break main.main\ncontinue\ncontinue\nexit\n' | ` +
				`dlv debug --check-go-version=false --allow-non-terminal-interactive ./cmd`,
		},
	})
}

func TestToolsHeavyJobsWithC(t *testing.T) {
	files := map[string]string{
		"main.c": "#include <stdio.h>\nint main(void) { printf(\"the answer is %d\\n\", 42); }\n",
		"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n" +
			"set(CMAKE_C_COMPILER_LAUNCHER ccache)\nadd_executable(app main.c)\n",
		"configure.ac": "AC_INIT([app], [1])\nAC_PROG_CC\nAC_CHECK_HEADERS([stdio.h])\nAC_OUTPUT\n",
	}
	const cmake = "cmake -G Ninja -B build; ninja -C build; "
	runJobs(t, map[string]projectJob{
		"cmake, ninja and ccache": {
			tools: "cmake ninja ccache", files: files, ignored: "build", setup: cmake + "rm -r build",
			script: cmake + "ccache --print-stats | grep 'direct_cache_hit.1'; build/app", want: DepAnswer,
		},
		"configure": {
			tools: "autoconf", files: files, ignored: "config.* *.cache", setup: "autoconf", script: "./configure",
			want: "stdio.h... yes",
		},
		"sanitizers": {
			tools: "gcc", files: files, ignored: "a.out", script: "gcc -fsanitize=address,undefined main.c; ./a.out",
			want: DepAnswer,
		},
		"valgrind": {
			tools: "valgrind", files: files, ignored: "a.out",
			script: "gcc main.c; valgrind -q --error-exitcode=1 ./a.out", want: DepAnswer,
		},
		"gdb": {
			tools: "gdb", files: files, ignored: "a.out",
			script: "gcc -g main.c; gdb -batch -ex 'break main' -ex run -ex continue ./a.out", want: DepAnswer,
		},
		"cargo": {
			tools: "cargo", ignored: "target", setup: "cargo build", script: "cargo run 2>&1 | tee \"$TMPDIR/log\"; " +
				"fails grep Compiling \"$TMPDIR/log\"; touch src/main.rs; cargo run",
			want: DepAnswer,
			files: map[string]string{
				"Cargo.toml":  "[package]\nname = \"app\"\nversion = \"1.0.0\"\nedition = \"2021\"\n",
				"src/main.rs": `fn main() { println!("the answer is {}", 42) }`,
			},
		},
	})
}

const (
	javaTest = `public class SumTest { @org.junit.Test public void sums() { org.junit.Assert.assertEquals(5, ` +
		`2 + 3); } }`
	// The repository is Debian's. The mirror has a password, and its id is what Maven noted of each file.
	mavenSetup = `mkdir ~/.m2; cp -RL /usr/share/maven-repo "$HOME/../mirror" 2>/dev/null || true
		cat >~/.m2/settings.xml <<END
<settings><servers><server><id>company</id><username>a</username><password>decoy-contents</password></server></servers>
<mirrors><mirror><id>company</id><mirrorOf>*</mirrorOf><url>file://$HOME/../mirror</url></mirror></mirrors></settings>
END
		plugin() { echo "<plugin><artifactId>maven-$1-plugin</artifactId><version>$(basename ` +
		`/usr/share/maven-repo/org/apache/maven/plugins/maven-$1-plugin/[0-9]*.*.*)</version></plugin>"; }
		cat >pom.xml <<END
<project><modelVersion>4.0.0</modelVersion><groupId>app</groupId><artifactId>app</artifactId><version>1</version>
<properties><maven.compiler.source>17</maven.compiler.source>` +
		`<maven.compiler.target>17</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>` +
		`<version>4.x</version></dependency></dependencies>
<build><plugins>$(plugin resources)$(plugin compiler)$(plugin surefire)</plugins></build></project>
END
		MAVEN_OPTS=-Duser.home=$HOME mvn -q -B test; rm -r target "$HOME/../mirror"`
)

func TestToolsHeavyJobsWithOtherTools(t *testing.T) {
	runJobs(t, map[string]projectJob{
		"maven": {
			tools: "mvn", files: map[string]string{"src/test/java/SumTest.java": javaTest},
			ignored: "target", setup: mavenSetup,
			script: `mvn -o -B test; settings=${GRADLE_USER_HOME%/*}/.m2/settings.xml; grep mirrorOf "$settings"; ` +
				`fails grep decoy "$settings"`,
			want: "Tests run: 1, Failures: 0",
		},
		"gradle": {
			tools: "gradle", ignored: "build .gradle", serve: serveMavenRepository, script: "gradle --offline test",
			want:  "BUILD SUCCESSFUL",
			check: "test -f build/test-results/test/TEST-SumTest.xml",
			setup: `sed -i "s,URL,$REPOSITORY," build.gradle; GRADLE_USER_HOME=~/.gradle gradle --no-daemon test; ` +
				`rm -r build .gradle`,
			files: map[string]string{
				"src/test/java/SumTest.java": javaTest, "settings.gradle": "",
				"build.gradle": "plugins { id 'java' }\n" +
					"repositories { maven { url = 'URL'; allowInsecureProtocol = true } }\n" +
					"dependencies { testImplementation 'junit:junit:4.13.2' }\n",
			},
		},
		"rake": {
			tools: "rake", script: "rake", want: DepAnswer,
			files: map[string]string{
				"Rakefile": "require 'tmpdir'\ntask(:default) { Dir.mktmpdir { sh 'echo the answer is 42' } }\n",
			},
		},
		"postgresql": {
			tools: "psql", serve: withFreePort, want: DepAnswer,
			script: `PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; initdb -U test /tmp/data >/dev/null; ` +
				`pg_ctl -D /tmp/data -o "-k /tmp -p $PORT" -l /tmp/log start
				for host in /tmp localhost; do psql -h $host -p "$PORT" -U test postgres -Atc "select 'the answer is ` +
				`' || 42"; done; pg_ctl -D /tmp/data stop`,
		},
	})
}

func serveMavenRepository(f *Fixture, env *[]string) []string {
	server := httptest.NewServer(http.FileServer(http.Dir("/usr/share/maven-repo")))
	f.T.Cleanup(server.Close)
	*env = append(*env, "REPOSITORY="+server.URL)
	return nil
}

func TestToolsHeavyJobsPassOnceTheReportIsFollowed(t *testing.T) {
	module := map[string]string{
		"go.mod":  "module app\n\ngo 1.22\n",
		"main.go": "package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println(\"built\") }\n",
	}
	const warm = "go telemetry off; go run ."
	web := webJob("", "")
	followAll(t, map[string]failingJob{
		"go": {
			tools: "go", files: module, setup: warm, flags: inProject, command: "go run .",
			want: "built", line: "-p go",
		},
		"go with no grant": {tools: "go", files: module, setup: warm, command: "go run .", want: "built", line: "-P"},
		"maven": {
			tools: "mvn", files: map[string]string{"src/test/java/SumTest.java": javaTest}, setup: mavenSetup,
			flags: inProject, command: "mvn -o -B test", want: "Tests run: 1, Failures: 0", line: "-p java",
		},
		"jest": {tools: "npx", files: web.files, setup: web.setup, flags: inProject, command: "npx jest sum.test"},
		"pytest": {
			tools: "pytest",
			files: map[string]string{"test_it.py": "def test_one(tmp_path): (tmp_path / 'x').touch()\n"},
			flags: inProject, command: "pytest", want: "1 passed",
		},
		"chromium": {
			tools: "chromium",
			files: map[string]string{"page.html": `<p id=x></p><script>x.textContent = "sum " + (2 + 3)</script>`},
			flags: "-p node " + inProject,
			command: `chromium --headless --no-sandbox --disable-gpu --host-resolver-rules='MAP * ~NOTFOUND' ` +
				`--user-data-dir="$PWD/profile" --dump-dom "file://$PWD/page.html"`, want: "sum 5",
		},
	})
}
