//go:build record

package promises

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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

// TestRecord fills a release's folder with what that release answers and writes.
func TestRecord(t *testing.T) {
	require.NotEmpty(t, *releaseName, "give -release")
	release := "testdata/" + *releaseName
	require.NoError(t, os.Mkdir(recordingHome, 0o700))
	defer os.RemoveAll(recordingHome)
	bin := recordingHome + "/bin"
	require.NoError(t, build(*source, bin))
	require.NoError(t, os.RemoveAll(release+"/kept.jsonl"))
	u := newUser(t, release, recordingHome, bin)

	u.succeeds(t, "/bin/sh", "-eu", u.home+"/stored/store.sh")
	writeLines(t, release+"/learnt.toml", readLines(t, u.home+"/learnt.toml"))
	writeLines(t, release+"/audit.jsonl", hideVolumes(readLines(t, u.home+"/audit.jsonl")))
	writeLines(t, release+"/kept.jsonl", recordKept(t, u))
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

// recordKept lists the project ~/shop, and all that the release stored for it but its caches.
func recordKept(t *testing.T, u user) (lines []string) {
	key := storedKey(u.home + "/shop")
	for _, top := range []string{
		"shop", ".config/contain/projects", ".local/state/contain/" + key, ".local/state/contain/journals/" + key,
	} {
		require.NoError(t, filepath.Walk(u.home+"/"+top, func(path string, info fs.FileInfo, err error) error {
			require.NoError(t, err)
			f := keptFile{Path: path[len(u.home)+1:], Mode: info.Mode(), Modified: info.ModTime().UnixNano()}
			f.Inode = json.Number(fmt.Sprint(lstat(t, path).Ino))
			if info.Mode().IsRegular() {
				text, err := os.ReadFile(path)
				require.NoError(t, err)
				f.Text = string(text)
			} else if !info.IsDir() {
				f.Text, err = os.Readlink(path)
				require.NoError(t, err)
			}
			line, err := json.Marshal(f)
			lines = append(lines, string(line))
			return err
		}))
	}
	return lines
}

// notRecordTypes matches what a release may export from esauth beside the record types that the manual offers.
var notRecordTypes = regexp.MustCompile(`\besauth\.(Authorizer|NewAuthorizer|Caller)\b`)

func recordAPI(t *testing.T) (lines []string) {
	list := func(goos string) []string {
		return slices.DeleteFunc(listAPI(loadPublic(t, *source, goos), nil), notRecordTypes.MatchString)
	}
	linux, darwin := list("linux"), list("darwin")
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
		flagLine := regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  `)
		for _, m := range flagLine.FindAllStringSubmatch(help, -1) {
			// The value must be one that a stricter parser would still take.
			value := m[3]
			if example, isTyped := map[string]string{"DURATION": "1s", "SIZE": "1G", "N": "3"}[value]; isTyped {
				value = example
			}
			if value == "TIME[=1m]" {
				// The value may be left out, so it follows an equals sign.
				lines, value = append(lines, sub+" "+m[2]+"=1s"), ""
			}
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
		shown := u.succeeds(t, u.contain(), "grant", "show", "--json", quoted)
		require.NoError(t, json.Unmarshal([]byte(shown), &s.Canonical))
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
