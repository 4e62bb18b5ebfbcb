package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/contain/contain/internal/front/report"
)

func init() {
	roles["time"] = timeCommand
	roles["longest-write"] = longestWrite
}

// journalJobs compare a session that has a journal with one that has none.
func (b *bench) journalJobs() []job {
	both := func(flags ...string) []variant {
		flags = append(flags, "-g", "exec:full", "-g", "fs:ro:"+b.goroot)
		return []variant{b.under("contain", flags...), b.under("--journal", append(flags, "--journal")...)}
	}
	return append([]job{
		job{rounds: 201, argv: doNothing}.as("journal: start", both()...),
		job{rounds: 201, setUp: makeTree, argv: doNothing}.as("journal: start in a large tree", both()...),
		grepTree.as("journal: grep -r", both()...),
		npmInstall.as("journal: npm ci", both("-p", "node")...),
		npmInstall.as("journal: npm ci, under guards", both("-p", "node,guard")...),
		coldBuild.as("journal: cold go build", both()...),
		job{rounds: 9, setUp: makeLargeFile, argv: sh(": <>large")}.
			as("journal: second read-write open of 512 MiB", both()...),
		job{
			rounds: 3, setUp: makeLargeFile, before: b.pruneAll() + "; date >>large", calls: 1,
			argv: []string{b.self, "longest-write", "large"},
		}.as("journal: longest small write while 512 MiB are copied", both("-g", "fs:ro:"+b.self)...),
	}, b.undoJobs()...)
}

const (
	makeLargeFile = `[ -f large ] || head -c 512M /dev/urandom >large`
	makeWideTree  = `[ -d wide ] || for d in $(seq 200); do
		mkdir -p wide/$d; (cd wide/$d; seq 1000 | xargs touch); done`
)

func (b *bench) pruneAll() string {
	return report.QuoteAll([]string{b.contain, "cache", "prune", "--days", "0"})
}

// undoJobs measure checkpoints, and compare undo with taking the same change back by hand.
func (b *bench) undoJobs() []job {
	session := b.under("", "--journal", "-p", "node", "-g", "exec:full",
		"-g", "fs:ro:"+b.contain, "-g", "fs:ro:"+b.self)
	inSession := func(argv ...string) string { return report.QuoteAll(slices.Concat(session.wrapper, argv)) }
	byHand := func(script string) variant { return variant{name: script, wrapper: sh(script)} }
	undo := variant{name: "contain undo", wrapper: []string{b.contain, "undo"}}

	const change = `mkdir -p many; for n in $(seq 5000); do echo $$ >many/$n; done; `
	checkpoint := report.QuoteAll([]string{b.contain, "checkpoint"})
	timedAfter := func(name, script string) variant {
		timed := report.QuoteAll([]string{b.self, "time"}) + " " + checkpoint
		return variant{name: name, wrapper: slices.Concat(session.wrapper, sh(script+timed))}
	}
	return []job{
		job{rounds: 7, calls: 1}.as("journal: checkpoint",
			timedAfter("after no change", ""), timedAfter("after 5,000 files", change),
			timedAfter("after those, a checkpoint and 1 file", change+checkpoint+" >/dev/null; echo >many/1; ")),
		job{rounds: 3, setUp: makeWideTree, before: inSession("mv", "wide", "moved")}.
			as("journal: undo a rename of 200,000 files", byHand("mv moved wide"), undo),
		job{
			rounds: 5, setUp: "(" + makePackages + "); " + report.QuoteAll(npmInstall.argv),
			before: "rm -rf npm/app/node_modules; " + inSession(npmInstall.argv...),
		}.as("journal: undo npm ci", byHand("rm -r npm/app/node_modules"), undo),
	}
}

// timeCommand runs a command, and prints the nanoseconds that it took.
func timeCommand(argv []string) {
	start := time.Now()
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		check(fmt.Errorf("%w\n%s", err, out))
	}
	fmt.Println(time.Since(start).Nanoseconds())
}

// longestWrite writes a small file over and over while it opens a large one for writing, which a journal must copy. It
// prints the nanoseconds of the slowest small write.
func longestWrite(args []string) {
	opened := make(chan error, 1)
	go func() {
		file, err := os.OpenFile(args[0], os.O_RDWR, 0)
		check(err)
		opened <- file.Close()
	}()
	var longest time.Duration
	for longest == 0 || len(opened) == 0 {
		start := time.Now()
		check(os.WriteFile("small", []byte(start.String()), 0o644))
		longest = max(longest, time.Since(start))
	}
	check(<-opened)
	fmt.Println(longest.Nanoseconds())
}
