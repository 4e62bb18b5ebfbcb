package seatbelt

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
)

func TestProgramsFollowScriptsAndStubs(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+"/script", []byte("#!/usr/bin/env node\n"), 0o755))
	const tools = "/Library/Developer/CommandLineTools/usr/bin/"
	mac := map[string]string{"/private/var/select/sh": "/bin/bash"}
	for _, file := range []string{
		"/bin/sh", "/bin/bash", "/usr/bin/git", "/usr/bin/env", "/opt/bin/node", tools + "git", tools + "make",
	} {
		mac[file] = file
	}
	search := exec.Search{Path: "/usr/bin:/opt/bin", Dir: dir, Find: func(name string) (*resolve.Object, error) {
		if strings.HasPrefix(name, dir) {
			return resolve.Find(name)
		}
		if file, found := mac[name]; found {
			return resolve.Known(file, resolve.Stat{Mode: unix.S_IFREG | 0o755}), nil
		}
		return &resolve.Object{Path: name, Missing: unix.ENOENT}, nil
	}}
	for entry, want := range map[string][]string{
		"git":      {"/usr/bin/git", tools + "git"},
		"./script": {dir + "/script", "/usr/bin/env", "/opt/bin/node"},
		"./later":  {dir + "/later"},
	} {
		pins, err := exec.PinEntries(grant.MustParse("exec:allowlist:"+entry), search, nil)
		require.NoError(t, err)
		assert.Equal(t, append([]string{"/bin/sh", "/bin/bash"}, want...), Programs("/bin/sh", pins, search))
	}
}
