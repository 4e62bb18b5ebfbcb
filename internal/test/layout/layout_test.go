// Package layout tests that the folders mean what docs/architecture.md says.
package layout

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/contain/contain/"

// imports returns what each package of the module imports on a system.
func imports(t *testing.T, system string) map[string][]string {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...")
	list.Env = append(os.Environ(), "GOOS="+system)
	out, err := list.Output()
	require.NoError(t, err)
	all := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "/")) {
		all[strings.Fields(line)[0]] = strings.Fields(line)[1:]
	}
	require.Contains(t, all["/launcher"], "/grant")
	return all
}

func TestTrustedCodeImportsNoConvenience(t *testing.T) {
	isTrusted := regexp.MustCompile(`^/(internal/(core|linux|macos|room|lib)/|esauth|session|exec|grant)`).MatchString
	for _, system := range []string{"linux", "darwin"} {
		for pkg, imported := range imports(t, system) {
			for _, other := range imported {
				assert.False(t, isTrusted(pkg) && other[0] == '/' && !isTrusted(other), "%s imports %s on %s", pkg, other, system)
			}
		}
	}
}

func TestEachPackageHasAGroupAndANameOfItsOwn(t *testing.T) {
	for _, system := range []string{"linux", "darwin"} {
		byName := map[string]string{}
		for pkg := range imports(t, system) {
			if path.Dir(pkg) == "/internal/test/e2e" {
				continue // A package of end-to-end tests is named after the subject that it tests.
			}
			assert.Empty(t, byName[path.Base(pkg)], "%s has the same name", pkg)
			byName[path.Base(pkg)] = pkg
			if strings.HasPrefix(pkg, "/internal/") {
				assert.Regexp(t, `^/internal/(core|linux|macos|room|lib|front|test)/`, pkg)
			}
		}
	}
}
