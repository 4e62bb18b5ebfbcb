// Command bench times jobs bare, under contain and under other sandboxes.
// Runs are interleaved, so that a change in the machine's load falls on all alike.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/front/report"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		roles[os.Args[1]](os.Args[2:])
		return
	}
	binary := pflag.String("contain", "bin/contain", "the binary to measure")
	only := pflag.String("only", "", "run the jobs whose name matches this regular expression")
	scale := pflag.Float64("scale", 1, "multiply the number of rounds")
	pflag.Parse()
	selected, err := regexp.Compile(*only)
	check(err)

	b := newBench(*binary, *scale)
	defer os.RemoveAll(b.root)
	var system unix.Utsname
	check(unix.Uname(&system))
	fmt.Printf("Linux %s, %s, %d processors, uid %d. Medians, with the ratio to the first column.\n\n",
		unix.ByteSliceToString(system.Release[:]), runtime.GOARCH, runtime.NumCPU(), os.Getuid())
	for _, j := range b.jobs() {
		if selected.MatchString(j.name) {
			b.measure(j)
		}
	}
	if selected.MatchString("supervisor") {
		b.measureSupervisor()
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err) // and not Fatal, so that the scratch tree is removed
	}
}

// bench is a scratch tree, and what every job needs to know.
type bench struct {
	contain, self string
	root, project string
	goroot        string
	scale         float64
}

func newBench(binary string, scale float64) *bench {
	b := &bench{scale: scale}
	var err error
	b.contain, err = filepath.Abs(binary)
	check(err)
	b.self, err = os.Executable()
	check(err)
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	check(err)
	b.goroot = strings.TrimSpace(string(goroot))
	b.root, err = os.MkdirTemp("", "contain-bench")
	check(err)
	b.project = b.root + "/project"
	check(os.MkdirAll(b.project+"/tmp", 0o755))
	check(os.Mkdir(b.root+"/home", 0o755))
	return b
}

func (b *bench) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = b.project
	path := b.goroot + "/bin:/usr/bin:/bin:" + os.Getenv("PATH")
	cmd.Env = []string{"HOME=" + b.root + "/home", "PATH=" + path, "TMPDIR=" + b.project + "/tmp"}
	return cmd
}

// job is one row of results.
type job struct {
	name   string
	rounds int
	argv   []string
	setUp  string // a shell script
	before string // another, for each run, untimed
	// calls, if set, says that the job makes this many calls and prints how long they took.
	calls    int
	variants []variant
}

// as returns a copy of a job with a name and variants.
func (j job) as(name string, variants ...variant) job {
	j.name, j.variants = name, variants
	return j
}

// variant is one way to run a job.
type variant struct {
	name    string
	wrapper []string
	isPeer  bool // may fail without spoiling the run
}

func (b *bench) measure(j job) {
	b.shell(j.setUp)
	times, failed := make([][]time.Duration, len(j.variants)), make([]bool, len(j.variants))
	// The first round warms the caches, and is not counted.
	for round := range 1 + max(1, int(float64(j.rounds)*b.scale)) {
		for offset := range j.variants {
			i := (offset + round) % len(j.variants)
			if failed[i] {
				continue
			}
			elapsed, err := b.runOnce(j, j.variants[i])
			failed[i] = err != nil
			if !j.variants[i].isPeer {
				check(err)
			} else if err != nil {
				log.Print(err)
			}
			if round > 0 {
				times[i] = append(times[i], elapsed)
			}
		}
	}
	fmt.Println(j.name)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for i, v := range j.variants {
		if failed[i] {
			fmt.Fprintf(table, "  %s\tfails\t\n", v.name)
			continue
		}
		typical := median(times[i])
		fmt.Fprintf(table, "  %s\t%s\t%.2f×\n", v.name, format(typical), float64(typical)/float64(median(times[0])))
	}
	check(table.Flush())
}

func (b *bench) runOnce(j job, v variant) (time.Duration, error) {
	b.shell(j.before)
	argv := j.argv
	if slices.Contains(v.wrapper, "-c") { // it hands its arguments to a shell
		argv = []string{report.QuoteAll(argv)}
	}
	cmd := b.command(slices.Concat(v.wrapper, argv)...)
	start := time.Now()
	out, err := cmd.CombinedOutput()
	elapsed := time.Since(start)
	if err != nil {
		return 0, fmt.Errorf("%s, %s: %w\n%s", j.name, v.name, err, out)
	}
	if j.calls > 0 {
		_, err = fmt.Sscan(string(out), &elapsed)
		elapsed /= time.Duration(j.calls)
	}
	return elapsed, err
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func format(d time.Duration) string {
	if d < 100*time.Microsecond {
		return fmt.Sprintf("%.2f µs", float64(d)/float64(time.Microsecond))
	}
	return fmt.Sprintf("%.2f ms", float64(d)/float64(time.Millisecond))
}
