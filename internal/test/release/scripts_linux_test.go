package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scriptReader has the manual's page on scripts, a project, and notes in the home directory that no script is granted.
type scriptReader struct {
	page, project, notes string
	env                  []string
}

func newScriptReader(t *testing.T) scriptReader {
	page, err := os.ReadFile(checkout + "/docs/scripts.md")
	require.NoError(t, err)
	project, env := newUser(t, install(t)+"/bin")
	r := scriptReader{string(page), project, strings.TrimPrefix(env[0], "HOME=") + "/notes.txt", env}
	r.write(t, "../../notes.txt", "decoy")
	return r
}

func (r scriptReader) write(t *testing.T, name, text string) {
	require.NoError(t, os.WriteFile(filepath.Join(r.project, name), []byte(text), 0o644))
}

func TestScriptsOfTheManual(t *testing.T) {
	t.Parallel()
	needTools(t, "python3", "node")
	r := newScriptReader(t)
	for language, run := range map[string][2]string{
		"python": {"python3", "harness.py"}, "js": {"node", "harness.mjs"},
	} {
		_, code, isThere := strings.Cut(r.page, "```"+language+"\n")
		require.True(t, isThere, language)
		code, _, _ = strings.Cut(code, "```")
		r.write(t, run[1], code)
		assert.Equal(t, "read "+r.notes+" needs --grant fs:ro:"+r.notes+"\n",
			output(t, r.project, r.env, "env", run[0], run[1]))
	}
}
