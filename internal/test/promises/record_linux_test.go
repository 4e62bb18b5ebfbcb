//go:build record

package promises

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	releaseName = flag.String("release", "", "the `folder` in testdata to record into")
	source      = flag.String("from", checkout, "a `checkout` of that release")
)

// recordingHome is fixed and neutral, since a log holds paths, some of them in base64.
const recordingHome = "/tmp/user"

// TestRecord fills a release's folder with what that release answers and writes.
func TestRecord(t *testing.T) {
	require.NotEmpty(t, *releaseName, "give -release")
	release := "testdata/" + *releaseName
	require.NoError(t, os.Mkdir(recordingHome, 0o700))
	defer os.RemoveAll(recordingHome)
	bin := recordingHome + "/bin"
	require.NoError(t, build(*source, bin))
	u := newUser(t, release, recordingHome, bin)

	u.succeeds(t, "/bin/sh", "-eu", u.home+"/stored/store.sh")
	writeLines(t, release+"/learnt.toml", readLines(t, u.home+"/learnt.toml"))
	writeLines(t, release+"/audit.jsonl", hideVolumes(readLines(t, u.home+"/audit.jsonl")))
	writeLines(t, release+"/api.txt", recordAPI(t))
	writeLines(t, release+"/flags.txt", recordFlags(t, u))
	writeLines(t, release+"/profiles.txt", builtInProfiles(t, u))
	writeLines(t, release+"/specs.jsonl", recordSpecs(t, u, readSpecs(t, release)))
	for _, file := range transcripts(t, release) {
		writeLines(t, file, recordCalls(t, newUser(t, release, t.TempDir(), bin), readCalls(t, file)))
	}
}

func writeLines(t *testing.T, file string, lines []string) {
	require.NotEmpty(t, lines, file)
	require.NoError(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

// hideVolumes is the one change made to a log: a volume's id would identify the host.
func hideVolumes(log []string) []string {
	id := regexp.MustCompile(`("volume":\{"value":")[^"]*`)
	for i, line := range log {
		log[i] = id.ReplaceAllString(line, "${1}0123456789abcdef")
	}
	return log
}

func recordAPI(t *testing.T) (lines []string) {
	linux, darwin := listAPI(loadPublic(t, *source, "linux"), nil), listAPI(loadPublic(t, *source, "darwin"), nil)
	for _, line := range linux {
		where := "linux"
		if slices.Contains(darwin, line) {
			where = "all"
		}
		lines = append(lines, where+"\t"+line)
	}
	for _, line := range darwin {
		if !slices.Contains(linux, line) {
			lines = append(lines, "darwin\t"+line)
		}
	}
	return lines
}

func recordFlags(t *testing.T, u user) (lines []string) {
	_, others, _ := strings.Cut(u.succeeds(t, u.contain(), "--help"), "Other commands")
	others, _, _ = strings.Cut(others, "\n\n")
	for _, entry := range append([]string{"run"}, splitLines(others)[1:]...) {
		sub := strings.Fields(entry)[0]
		lines = append(lines, sub+" --help", sub+" -h")
		help := u.succeeds(t, u.contain(), sub, "--help")
		for _, m := range regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  `).FindAllStringSubmatch(help, -1) {
			// The value must be one that a stricter parser would still take.
			value := strings.Replace(m[3], "DURATION", "1s", 1)
			value = value[:strings.IndexAny(value+"|", "|[")]
			for _, name := range []string{m[2], m[1]} {
				if name != "" {
					lines = append(lines, strings.TrimSpace(sub+" "+name+" "+value))
				}
			}
		}
	}
	return lines
}

func recordSpecs(t *testing.T, u user, specs []storedSpec) (lines []string) {
	for _, s := range specs {
		quoted := "'" + strings.ReplaceAll(s.Spec, "'", `'\''`) + "'"
		require.NoError(t, json.Unmarshal([]byte(u.succeeds(t, u.contain(), "grant", "show", "--json", quoted)), &s.Canonical))
		line, err := json.Marshal(s)
		require.NoError(t, err)
		lines = append(lines, string(line))
	}
	return lines
}

func recordCalls(t *testing.T, u user, calls []call) (lines []string) {
	for _, c := range calls {
		lines = append(append(lines, c.comments...), c.view+"$ "+c.command)
		answer, stderr := c.ask(t, u)
		t.Logf("$ %s\n%s", c.command, stderr)
		for _, line := range answer {
			lines = append(lines, "\t"+line)
		}
	}
	return lines
}
