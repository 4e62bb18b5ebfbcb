package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

const loopCalls = 20_000

// under returns contain with the project grant and some more flags.
func (b *bench) under(name string, flags ...string) variant {
	wrapper := slices.Concat([]string{b.contain, "-g", "fs:rw:" + b.project}, flags, []string{"--"})
	return variant{name: name, wrapper: wrapper}
}

// emptySupervisor is a bound on the default mode: it is asked about each stat and open, and looks at nothing.
func (b *bench) emptySupervisor() variant {
	return variant{name: "empty supervisor", wrapper: []string{b.self, "echo"}}
}

// everyone returns bare, the empty supervisor, each way to run contain and each peer that is installed.
func (b *bench) everyone(flags ...string) []variant {
	with := func(more ...string) variant {
		return b.under(strings.Join(append([]string{"contain"}, more...), " "), slices.Concat(flags, more)...)
	}
	ours := []variant{with(), with("--fast"), with("--fast", "--no-view"), with("-P"), with("-P", "--fast")}
	return slices.Concat([]variant{{name: "bare"}, b.emptySupervisor()}, ours, b.peers())
}

// sh returns a script's command line. Its tools keep their caches in the project, which every sandbox can write to.
func sh(script string) []string {
	const caches = `GOCACHE="$PWD/cache/go" npm_config_cache="$PWD/cache/npm" npm_config_update_notifier=false`
	return []string{"sh", "-ec", "export " + caches + "; " + script}
}

// peers get the same files, and no network.
func (b *bench) peers() (installed []variant) {
	settings := b.root + "/settings.json"
	const format = `{"network":{"allowedDomains":[],"deniedDomains":[]},
"filesystem":{"denyRead":[],"allowWrite":[%q],"denyWrite":[]}}`
	check(os.WriteFile(settings, fmt.Appendf(nil, format, b.project), 0o644))
	for _, wrapper := range [][]string{
		{
			"bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc",
			"--ro-bind", b.goroot, b.goroot, "--symlink", "usr/bin", "/bin", "--symlink", "usr/lib", "/lib",
			"--symlink", "usr/lib64", "/lib64", "--dev", "/dev", "--proc", "/proc",
			"--bind", b.project, b.project, "--",
		},
		{
			"landrun", "--rox", "/usr," + b.goroot, "--ro", "/etc,/proc", "--rw", "/dev/null", "--rwx", b.project,
			"--env", "HOME", "--env", "PATH", "--env", "TMPDIR", "--",
		},
		{"fence", "--settings", settings, "-c"},
		{"srt", "--settings", settings, "--", "env", "TMPDIR=" + b.project + "/tmp"}, // its own does not exist
	} {
		if _, err := exec.LookPath(wrapper[0]); err == nil {
			installed = append(installed, variant{name: wrapper[0], wrapper: wrapper, isPeer: true})
		}
	}
	return installed
}

// shell runs a script, if there is one, with GOROOT as $1.
func (b *bench) shell(script string) {
	if script == "" {
		return
	}
	if out, err := b.command("sh", "-ec", script, "sh", b.goroot).CombinedOutput(); err != nil {
		check(fmt.Errorf("%s: %w\n%s", script, err, out))
	}
}

// manyFacets grants that many more directories.
func (b *bench) manyFacets(count int) (flags []string) {
	for i := range count {
		dir := b.root + "/facets/" + strconv.Itoa(i)
		check(os.MkdirAll(dir, 0o755))
		flags = append(flags, "-g", "fs:ro:"+dir)
	}
	return flags
}

const (
	makeFile = `mkdir -p a/b; : >a/b/file`
	makeTree = `[ -d tree ] || { cp -RL "$1/src" tree; chmod -R u+w tree; cd tree; git init -q; git add -A
		git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.test commit -qm tree; sleep 1; git status -s; }`
	makeModule = `mkdir -p module; cd module; printf 'module m\ngo 1.21\n' >go.mod
		printf 'package main\nimport "fmt"\nfunc main() { fmt.Println(sum(1, 2)) }\n' >m.go
		printf 'func sum(a, b int) int { return a + b }\n' >>m.go
		printf 'package main\nimport "testing"\n' >m_test.go
		printf 'func TestSum(t *testing.T) { if sum(1, 2) != 3 { t.Fail() } }\n' >>m_test.go`
	// makePackages packs 20 packages of 250 files each, and locks a project that needs them.
	makePackages = `[ -d npm ] || { mkdir -p npm/app; cd npm
		for p in $(seq 20); do
			mkdir -p package/lib; printf '{"name": "p%d", "version": "1.0.0"}' $p >package/package.json
			for f in $(seq 250); do echo "module.exports = $f" >package/lib/$f.js; done
			tar -czf p$p.tgz package
		done
		cd app; echo '{}' >package.json; npm install --no-audit ../p*.tgz; }`
	// makePythonTests writes 200 modules, each with a test that uses a temporary file.
	makePythonTests = `mkdir -p python; cd python; for n in $(seq 200); do cat >test_$n.py <<-END; done
		import asyncio, json, sqlite3, tempfile, unittest
		class Test(unittest.TestCase):
		    def test_round_trip(self):
		        with tempfile.NamedTemporaryFile("w+") as file:
		            json.dump(list(range($n)), file)
		            file.seek(0)
		            self.assertEqual($n, len(json.load(file)))
		END`
)

// These jobs are measured in several sets of variants.
var (
	doNothing  = []string{"/bin/true"}
	grep       = []string{"grep", "-r", "--exclude-dir=.git", "package unsafe", "tree"}
	grepTree   = job{rounds: 9, setUp: makeTree, argv: grep}
	coldBuild  = job{rounds: 5, setUp: makeModule, before: "rm -rf cache/go module/m", argv: sh("cd module; go build")}
	npmInstall = job{rounds: 7, setUp: makePackages, argv: sh("cd npm/app; npm ci --no-audit")}
)

// callLoop returns a job that makes one system call many times.
func (b *bench) callLoop(call string, rounds int) job {
	argv := []string{b.self, "loop", call, strconv.Itoa(loopCalls), b.project + "/a/b/file"}
	return job{rounds: rounds, argv: argv, calls: loopCalls, setUp: makeFile}
}

func (b *bench) jobs() (jobs []job) {
	add := func(name string, j job, variants ...variant) { jobs = append(jobs, j.as(name, variants...)) }

	add("start /bin/true", job{rounds: 300, argv: doNothing}, b.everyone()...)
	for _, call := range []string{"stat", "open"} {
		add("allowed "+call, b.callLoop(call, 15), b.emptySupervisor(), b.under("contain"),
			b.under("contain, 1,000 facets", b.manyFacets(1000)...), variant{name: "bare"})
		add("allowed "+call+", fast", b.callLoop(call, 41),
			variant{name: "Landlock alone", wrapper: []string{b.self, "landlock"}},
			variant{name: "Landlock and an empty filter", wrapper: []string{b.self, "landlock+filter"}},
			b.under("contain --fast", "--fast"), b.under("contain --fast --no-view", "--fast", "--no-view"))
	}
	add("grep -r", grepTree, b.everyone()...)
	tools := b.everyone("-g", "exec:full", "-g", "fs:ro:"+b.goroot)
	add("git status", job{rounds: 15, setUp: makeTree, argv: strings.Fields("git -C tree status -s")}, tools...)
	buildAndTest := sh("cd module; go build; go test -count=1")
	add("warm go build and test", job{rounds: 11, setUp: makeModule, argv: buildAndTest}, tools...)
	add("cold go build", coldBuild, tools...)
	venv := strings.Fields("/usr/bin/python3 -m venv venv")
	add("python3 -m venv", job{rounds: 5, before: "rm -rf venv", argv: venv}, tools...)
	add("npm ci", npmInstall, tools...)
	unittest := sh("cd python; /usr/bin/python3 -m unittest -q")
	add("python3 -m unittest", job{rounds: 9, setUp: makePythonTests, argv: unittest}, tools...)
	execs := sh(`i=0; while [ $i -lt 1000 ]; do /bin/true; i=$((i + 1)); done`)
	add("1,000 execs under an allowlist", job{rounds: 7, argv: execs}, b.everyone("-g", "exec:allowlist:/bin/true")...)

	add("start by size of grant", job{rounds: 51, argv: doNothing},
		b.under("1 facet"), b.under("10 facets", b.manyFacets(9)...), b.under("100 facets", b.manyFacets(99)...),
		b.under("1,000 facets", b.manyFacets(999)...), b.under("a large tree", "-g", "fs:ro:"+b.goroot))
	loop := fmt.Sprintf("%s loop stat %d %s/a/b/file >/dev/null", b.self, loopCalls, b.project)
	parallel := b.under("", "-g", "exec:full", "-g", "fs:ro:"+b.self).wrapper
	add("two stat loops", job{rounds: 7, setUp: makeFile},
		variant{name: "in turn", wrapper: slices.Concat(parallel, sh(loop+"; "+loop))},
		variant{name: "at once", wrapper: slices.Concat(parallel, sh(loop+" & "+loop+"; wait"))})
	return slices.Concat(jobs, b.guardJobs(jobs), b.projectJobs(), b.journalJobs())
}

// projectJobs measure --live, and the caches of -P.
func (b *bench) projectJobs() []job {
	const dir = "../home/module"
	setUp := "cd ../home; " + makeModule + "; git init -q; go build"
	build := func(before string) job {
		return job{rounds: 9, setUp: setUp, before: before, argv: []string{"go", "build"}}
	}
	bare := variant{name: "bare", wrapper: []string{"env", "-C", dir}}
	project := variant{name: "-P", wrapper: []string{b.contain, "-C", dir, "-P", "--"}}
	plain, live := b.under("contain"), b.under("--live", "--live")
	return []job{
		job{rounds: 501, argv: doNothing}.as("live: start", plain, live),
		b.callLoop("stat", 21).as("live: allowed stat", plain, live),
		build("rm -rf ../home/.cache/contain "+dir+"/m").as("project: first go build", bare, project),
		build("rm -f "+dir+"/m").as("project: later go build", bare, project),
	}
}
