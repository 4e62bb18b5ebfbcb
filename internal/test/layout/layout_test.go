// Package layout tests that the folders mean what docs/architecture.md says.
package layout

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/wiring"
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

// layerOf returns the layer that a package of the module belongs to, and for a room which room.
func layerOf(pkg string) (layer, room string) {
	parts := append(strings.Split(pkg, "/")[1:], "", "")
	switch {
	case parts[0] == "internal" && parts[1] == "room":
		return "room", parts[2]
	case parts[0] == "internal" && slices.Contains([]string{"core", "linux", "macos"}, parts[1]),
		slices.Contains([]string{"grant", "exec", "session", "esauth"}, parts[0]):
		return "core", ""
	case parts[0] == "internal":
		return parts[1], ""
	}
	return parts[0], ""
}

func TestImportsRunOneWay(t *testing.T) {
	mayImport := map[string]string{
		"lib":      "lib core",
		"core":     "lib core",
		"room":     "lib core room",
		"wiring":   "lib core room",
		"launcher": "lib core wiring front launcher",
		"front":    "lib core room wiring front launcher",
		"cmd":      "lib core room wiring front launcher",
	}
	for _, system := range []string{"linux", "darwin"} {
		for pkg, imported := range imports(t, system) {
			layer, room := layerOf(pkg)
			if layer == "test" {
				continue
			}
			for _, other := range slices.DeleteFunc(imported, func(other string) bool { return other[0] != '/' }) {
				otherLayer, otherRoom := layerOf(other)
				isAnotherRoom := room != "" && otherRoom != "" && room != otherRoom
				isAllowed := slices.Contains(strings.Fields(mayImport[layer]), otherLayer) && !isAnotherRoom
				assert.True(t, isAllowed, "%s imports %s on %s", pkg, other, system)
			}
		}
	}
}

func TestEachRoomIsWiredAndHasUnitTests(t *testing.T) {
	rooms, err := os.ReadDir("../../room")
	require.NoError(t, err)
	wired := imports(t, "linux")["/internal/wiring"]
	for _, room := range rooms {
		assert.Contains(t, wired, "/internal/room/"+room.Name())
		tests, _ := filepath.Glob("../../room/" + room.Name() + "/*_test.go") // the pattern is valid
		assert.NotEmpty(t, tests, room.Name())
	}
	assert.Len(t, new(wiring.Settings).List(), len(rooms))
}

// The architecture page counts these helpers with the core, since an auditor of the core must read them.
func TestCoreLinksOnlyItsOwnHelpers(t *testing.T) {
	list := exec.Command("go", "list", "-deps", module+"internal/core/supervisor")
	list.Env = append(os.Environ(), "GOOS=linux")
	out, err := list.Output()
	require.NoError(t, err)
	var helpers []string
	for pkg := range strings.FieldsSeq(string(out)) {
		if name, isHelper := strings.CutPrefix(pkg, module+"internal/lib/"); isHelper {
			helpers = append(helpers, name)
		}
	}
	assert.ElementsMatch(t, []string{"environ", "gitdir", "option"}, helpers)
	assert.NotContains(t, strings.Fields(string(out)), "net/http")
	assert.NotContains(t, strings.Fields(string(out)), "crypto/tls")
}

func TestReaderOfRecordsLinksNoHTTP(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", module+"esauth").Output()
	require.NoError(t, err)
	linked := strings.Fields(string(out))
	require.Contains(t, linked, module+"grant")
	assert.NotContains(t, linked, "net/http")
	assert.NotContains(t, linked, "crypto/tls")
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
				assert.Regexp(t, `^/internal/(core|linux|macos|room|lib|front|test)/|^/internal/wiring$`, pkg)
			}
		}
	}
}
