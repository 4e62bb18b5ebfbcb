package sandbox

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/test/seatbelttest"
)

// withLog has a script stand in for the log program. It reports each denial under the tag that it is asked for.
func withLog(t *testing.T, denials ...string) System {
	system, script := standIn(), "#!/bin/sh\ntag=${5#*\\\"}; tag=${tag%\\\"}\n"
	for _, denial := range denials {
		const format = `{"processID":0,"senderImagePath":"/Sandbox","eventMessage":"Sandbox: tool(7) deny(1) %s\\n%s"}`
		script += "printf '" + format + `\n' '` + denial + "' $tag\n"
	}
	system.Log = t.TempDir() + "/log"
	require.NoError(t, os.WriteFile(system.Log, []byte(script+"echo Filtering; exec /bin/sleep 60\n"), 0o755))
	return system
}

func TestDenialsInTheSystemsLogAreReported(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/file", nil, 0o644))
	req := shell("exit 1")
	req.Detail = event.Denials
	r := start(t, withLog(t, "file-read-data "+dir+"/file", "file-write-create "+dir+"/new",
		"process-exec* /usr/bin/env", "network-outbound remote:*:22",
		"mach-lookup com.example.service", "file-read-data /usr/bin/env", "file-read-data "+dir+"/absent"), req)
	r.finish()
	report := advice.New(nil)
	var explained []string
	for _, record := range r.records {
		if report.Add(record); record.Type == esauth.DecisionRecord {
			assert.Equal(t, esauth.Enforcement{Outcome: esauth.Blocked, By: "system log"}, record.Enforcement)
			explained = append(explained, cmp.Or(record.Policy.Suggestion, record.Policy.Reason))
		}
	}
	assert.Equal(t, []string{
		"fs:ro:" + dir + "/file", "fs:rw:" + dir, "exec:allowlist:/usr/bin/env", "net:connect:*:22",
		"no facet grants this call", "Seatbelt refused it, though the grant allows it",
	}, explained)
	var text strings.Builder
	require.NoError(t, report.Write(&text, advice.Format{}))
	assert.Contains(t, text.String(), "blocked (as the system logged them; possibly incomplete)")
}

func TestLogThatCannotBeReadIsNamed(t *testing.T) {
	system, req := withLog(t), shell("true")
	req.Detail = event.Denials
	require.NoError(t, os.WriteFile(system.Log, []byte("#!/bin/sh\necho Must be admin >&2; exit 77\n"), 0o755))
	r := start(t, system, req)
	assert.Zero(t, r.finish().Code)
	assert.Regexp(t, "no denial will be reported.*Must be admin", r.warnings[len(r.warnings)-1])
}

func TestSessionHasItsOwnOfTheUsersDirectories(t *testing.T) {
	system := standIn()
	system.UserDirs = []string{t.TempDir() + "/", t.TempDir() + "/"}
	r := start(t, system, shell(`printf '%s\n' "$DIRHELPER_USER_DIR_SUFFIX" "$TMPDIR" "$xcrun_db"`))
	suffix, temp := r.line(), r.line()
	assert.Equal(t, []string{system.UserDirs[0] + suffix, temp + "/xcrun_db"}, []string{temp, r.line()})
	model, _, err := seatbelttest.Load(r.launch.profile.Args("sh"))
	require.NoError(t, err)
	for _, dir := range system.UserDirs {
		assert.DirExists(t, dir+suffix)
		assert.True(t, model.Allows(seatbelttest.Query{Operation: "file-write-create", Path: dir + suffix + "/file"}))
		assert.False(t, model.Allows(seatbelttest.Query{Operation: "file-read-data", Path: dir + "xcrun_db"}))
	}
	r.finish()
	assert.NoDirExists(t, system.UserDirs[1]+suffix)
}
