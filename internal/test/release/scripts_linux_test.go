package release

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScriptsOfTheManual(t *testing.T) {
	t.Parallel()
	needTools(t, "python3", "node", "gcc")
	page, err := os.ReadFile(checkout + "/docs/scripts.md")
	require.NoError(t, err)
	project, env := newUser(t, install(t)+"/bin")
	notes := strings.TrimPrefix(env[0], "HOME=") + "/notes.txt"
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(project, name), []byte(text), 0o644))
	}
	write("../../notes.txt", "decoy")

	for language, run := range map[string][2]string{"python": {"python3", "harness.py"}, "js": {"node", "harness.mjs"}} {
		_, code, isThere := strings.Cut(string(page), "```"+language+"\n")
		require.True(t, isThere, language)
		code, _, _ = strings.Cut(code, "```")
		write(run[1], code)
		assert.Equal(t, "read "+notes+" needs --grant fs:ro:"+notes+"\n", output(t, project, env, "env", run[0], run[1]))
	}

	require.NoError(t, os.Remove(project+"/main.c"))
	write("go.mod", "module app\n\ngo 1.24\n")
	write("app.go", "package app\n\nfunc Covered() int { return 1 }\n")
	write("app_test.go", fmt.Sprintf(containedTest, notes))
	goTest := regexp.MustCompile(`go test -cover .*`).FindString(string(page))
	settings := strings.Fields(output(t, checkout, nil, "go", "env", "GOCACHE", "GOROOT"))
	env = append(env, "GOCACHE="+settings[0], env[1]+":"+settings[1]+"/bin", "GOFLAGS=-trimpath -vet=off -coverprofile=cover.out", "CGO_ENABLED=1", "GOTOOLCHAIN=local")
	assert.Regexp(t, `^ok\s+app\s.*coverage: 100.0% of statements\n$`, output(t, project, env, "sh", "-c", goTest))
	assert.Regexp(t, `app.go:.* 1\n`, output(t, project, env, "cat", "cover.out"))
	assert.Contains(t, output(t, project, env, "sh", "-c", "! go test -race ./..."), "--- FAIL: TestContained")
}

const containedTest = `package app

import ("os"; "testing")

func TestContained(t *testing.T) {
	if _, err := os.ReadFile(%q); err == nil || os.WriteFile(t.TempDir()+"/file", nil, 0o600) != nil || Covered() != 1 {
		t.Fail()
	}
}
`
