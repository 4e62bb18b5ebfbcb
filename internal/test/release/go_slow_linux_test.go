//go:build slow

package release

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests have Go compile its library again, with other settings.

func TestGoInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	needTools(t, "make", "cc", "git")
	const module = "github.com/contain/contain"
	work := t.TempDir()
	output(t, checkout, nil, "sh", "-ec", `
		mkdir "$1/origin"; cp -R go.mod go.sum cmd esauth exec grant internal launcher session "$1/origin"; `+
		`cd "$1/origin"
		git init -q; git add .; git -c user.name=test -c user.email=test@example.test commit -qm all; git tag v0.0.1`,
		"sh", work)
	// The dependencies come from this machine's module cache, and nothing from the network.
	cache := strings.TrimSpace(output(t, checkout, nil, "go", "env", "GOMODCACHE"))
	output(t, work, append(os.Environ(),
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+work+"/origin.insteadOf",
		"GIT_CONFIG_VALUE_0=https://"+module,
		"GOPROXY=file://"+cache+"/cache/download", "GONOPROXY="+module, "GOSUMDB=off", "GOFLAGS=-modcacherw -trimpath",
		"GOMODCACHE="+work+"/modules", "GOBIN="+work+"/bin",
	), "go", "install", module+"/cmd/contain@v0.0.1")
	runsMainJob(t, work+"/bin")
	assert.Contains(t, output(t, work, nil, work+"/bin/contain", "--version"), "v0.0.1")
}

func TestGoTestUnderContainAsTheManualShows(t *testing.T) {
	t.Parallel()
	needTools(t, "gcc")
	r := newScriptReader(t)
	project, env := r.project, r.env
	require.NoError(t, os.Remove(project+"/main.c"))
	r.write(t, "go.mod", "module app\n\ngo 1.24\n")
	r.write(t, "app.go", "package app\n\nfunc Covered() int { return 1 }\n")
	r.write(t, "app_test.go", fmt.Sprintf(containedTest, r.notes))
	goTest := regexp.MustCompile(`go test -cover .*`).FindString(r.page)
	settings := strings.Fields(output(t, checkout, nil, "go", "env", "GOCACHE", "GOROOT"))
	env = append(env, "GOCACHE="+settings[0], env[1]+":"+settings[1]+"/bin",
		"GOFLAGS=-trimpath -vet=off -coverprofile=cover.out", "CGO_ENABLED=1", "GOTOOLCHAIN=local")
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
