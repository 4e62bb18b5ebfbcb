package promises

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
)

// call is a shell command in a transcript, and what the release answered.
type call struct {
	comments      []string
	view, command string
	answer        []string
}

// views pick the promised part of an output. A call names one before its "$".
var views = map[string]struct {
	pick    func(t *testing.T, stdout string) []string
	mayGrow bool
}{
	"":       {pick: func(_ *testing.T, stdout string) []string { return splitLines(stdout) }},
	"grant":  {pick: pickGrant},
	"keys":   {pick: pickKeys, mayGrow: true},
	"values": {pick: pickValues, mayGrow: true},
}

var (
	prompt = regexp.MustCompile(`^(\w*)\$ (.+)`)
	index  = regexp.MustCompile(`\[\d+\]`)
	// A cache is named after the project's full path.
	cacheName = regexp.MustCompile(`/\.cache/contain/[^/\s"]+`)
	// Not every file system gives these.
	volumeKey = regexp.MustCompile(`\.(volume|mount|case_sensitive)\b`)
)

func TestCallsGiveTheReleasedAnswers(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, release string) {
		for _, file := range transcripts(t, release) {
			t.Run(filepath.Base(file), func(t *testing.T) {
				t.Parallel()
				u := newUser(t, release, t.TempDir(), binDir)
				for _, c := range readCalls(t, file) {
					require.NotEmpty(t, c.answer, "not recorded: %s", c.command)
					answer, stderr := c.ask(t, u)
					if views[c.view].mayGrow {
						isNew := func(line string) bool { return !slices.Contains(c.answer, line) }
						answer = slices.DeleteFunc(answer, isNew)
					}
					assert.Equal(t, c.answer, answer, "$ %s\n%s", c.command, stderr)
				}
			})
		}
	})
}

func transcripts(t *testing.T, release string) []string {
	files, err := filepath.Glob(release + "/calls/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

func readCalls(t *testing.T, file string) (calls []call) {
	var comments []string
	for _, line := range readLines(t, file) {
		if answer, ok := strings.CutPrefix(line, "\t"); ok && calls != nil {
			calls[len(calls)-1].answer = append(calls[len(calls)-1].answer, answer)
		} else if line == "" || line[0] == '#' {
			comments = append(comments, line)
		} else {
			parts := prompt.FindStringSubmatch(line)
			require.NotNil(t, parts, "%s: %s", file, line)
			require.Contains(t, views, parts[1])
			calls, comments = append(calls, call{comments: comments, view: parts[1], command: parts[2]}), nil
		}
	}
	require.NotEmpty(t, calls, file)
	return calls
}

// ask runs the command. Its stderr is for people and is not promised.
func (c call) ask(t *testing.T, u user) (answer []string, stderr string) {
	r := u.run(t, "/bin/sh", "-c", c.command)
	stdout := cacheName.ReplaceAllString(strings.ReplaceAll(r.stdout, u.home, "/home/user"), "/.cache/contain/PROJECT")
	if stdout != "" {
		answer = views[c.view].pick(t, stdout)
	}
	return append(answer, fmt.Sprintf("(status %d)", r.status)), r.stderr
}

// pickGrant lists the facets of a dry run, without those that depend on the host.
func pickGrant(t *testing.T, stdout string) (lines []string) {
	var starts []esauth.Record
	require.NoError(t, json.Unmarshal([]byte(stdout), &starts))
	for i, start := range starts {
		for _, g := range start.Grant {
			if !slices.Contains([]string{"system", "temporary directory", "command", "pinned program"}, g.Origin) {
				lines = append(lines, fmt.Sprintf("[%d] %s", i, g.Spec))
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func pickKeys(t *testing.T, stdout string) (lines []string) {
	for _, n := range flatten(t, stdout) {
		if !volumeKey.MatchString(n.path) {
			lines = append(lines, index.ReplaceAllString(n.path, "[]")+" "+n.kind)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func pickValues(t *testing.T, stdout string) (lines []string) {
	for _, n := range flatten(t, stdout) {
		if n.kind != "object" {
			lines = append(lines, n.path+" = "+n.value)
		}
	}
	return lines
}
