//go:build transparency

package transparency

import (
	"encoding/xml"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	goPackages    = []string{"os", "os/exec", "os/signal", "path/filepath", "syscall"}
	pythonModules = []string{"test_os", "test_shutil", "test_subprocess", "test_tempfile", "test_pty"}
)

// leftOut are the Go tests that use the host's cgroup tree and its tunnel device,
// and one that compiles half the standard library before it finds that it needs root.
const leftOut = "^(TestUseCgroupFD|TestNonPollable|TestUnshareMountNameSpaceChroot)$"

// results are what became of each test of a suite, by name: "pass", "fail" or "skip".
type results struct {
	outcomes map[string]string
	output   string
}

// A difference is an entry in testdata/differences.toml. Its tests pass outside.
type difference struct {
	Suite, Inside, Reason string
	Tests                 []string
}

func TestSuites(t *testing.T) {
	h, listed := newHost(t), readDifferences(t)
	compare := func(t *testing.T, suite string, execute func(run) results) {
		outside, inside := execute(h.newRun(t, false)), execute(h.newRun(t, true))
		assertAlike(t, outside, inside, listed[suite])
	}
	for _, name := range goPackages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			binary := h.root + "/bin/" + path.Base(name) + ".test"
			// Some of these tests find Go by the path that it was built from.
			goTool(t, "test", "-c", "-vet=off", "-trimpath=false", "-o", binary, name)
			compare(t, name, func(r run) results { return r.goTests(binary, name) })
		})
	}
	for _, name := range pythonModules {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compare(t, name, func(r run) results { return r.pythonTests(name) })
		})
	}
}

// readDifferences returns the outcome expected inside, by suite and test.
func readDifferences(t *testing.T) map[string]map[string]string {
	file, err := os.Open("testdata/differences.toml")
	require.NoError(t, err)
	defer file.Close()
	var list struct{ Difference []difference }
	require.NoError(t, toml.NewDecoder(file).DisallowUnknownFields().Decode(&list))
	listed := map[string]map[string]string{}
	for _, suite := range slices.Concat(goPackages, pythonModules) {
		listed[suite] = map[string]string{}
	}
	for _, d := range list.Difference {
		require.Contains(t, listed, d.Suite)
		require.NotEmpty(t, d.Reason, "%q", d.Tests)
		for _, test := range d.Tests {
			listed[d.Suite][test] = d.Inside
		}
	}
	return listed
}

func assertAlike(t *testing.T, outside, inside results, listed map[string]string) {
	names := map[string]string{}
	for _, some := range []map[string]string{outside.outcomes, inside.outcomes, listed} {
		maps.Copy(names, some)
	}
	passed, differing := 0, 0
	for _, name := range slices.Sorted(maps.Keys(names)) {
		out, in := outside.outcomes[name], inside.outcomes[name]
		switch want, isListed := listed[name]; {
		case isListed && out == in:
			t.Errorf("%s is listed, but is %q on both sides", name, in)
		case isListed && (out != "pass" || in != want), !isListed && out != in:
			t.Errorf("%s is %q outside and %q inside", name, out, in)
		case isListed:
			differing++
		case in == "pass":
			passed++
		}
	}
	t.Logf("%d tests compared: %d pass on both sides, %d differ as listed", len(names), passed, differing)
	assert.Greater(t, passed, len(names)/2, "too few tests pass for the comparison to mean much")
	if t.Failed() {
		for side, output := range map[string]string{"outside": outside.output, "inside": inside.output} {
			t.Logf("%s:\n%s", side, routineLine.ReplaceAllString(output, ""))
		}
	}
}

var (
	goOutcome   = regexp.MustCompile(`(?m)^\s*--- (PASS|FAIL|SKIP): (\S+) \(`)
	goEnd       = regexp.MustCompile(`(?m)^(PASS|FAIL)$`)
	routineLine = regexp.MustCompile(`(?m)^(=== .*|\s*--- PASS.*|.* \.\.\. ok)\n`)
)

func (r run) goTests(binary, name string) results {
	output := r.output(path.Join(r.goroot, "src", name), binary, "-test.v", "-test.skip="+leftOut)
	require.Regexp(r.t, goEnd, output, "the suite did not finish")
	outcomes := map[string]string{}
	for _, match := range goOutcome.FindAllStringSubmatch(output, -1) {
		outcomes[match[2]] = strings.ToLower(match[1])
	}
	return results{outcomes, output}
}

func (r run) pythonTests(module string) results {
	reportPath := r.scratch + "/report.xml"
	output := r.output(r.scratch, "/usr/bin/python3", "-m", "test", "--verbose", "--junit-xml", reportPath, module)
	text, err := os.ReadFile(reportPath)
	require.NoError(r.t, err, output)
	var report struct {
		Cases []struct {
			Name    string    `xml:"name,attr"`
			Skipped *struct{} `xml:"skipped"`
			Failure *struct{} `xml:"failure"`
			Error   *struct{} `xml:"error"`
		} `xml:"testsuite>testcase"`
	}
	require.NoError(r.t, xml.Unmarshal(text, &report))
	outcomes := map[string]string{}
	for _, c := range report.Cases {
		switch name := strings.TrimPrefix(c.Name, "test."+module+"."); {
		case c.Failure != nil || c.Error != nil:
			outcomes[name] = "fail"
		case c.Skipped != nil:
			outcomes[name] = "skip"
		default:
			outcomes[name] = "pass"
		}
	}
	return results{outcomes, output}
}
