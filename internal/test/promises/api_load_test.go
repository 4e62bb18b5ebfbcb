package promises

import (
	"bytes"
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/contain/contain"

var systems = []string{"linux", "darwin"}

// offeredPackages are the packages that the manual offers. Every other package may change freely.
var offeredPackages = []string{"esauth", "grant", "launcher", "launcher/containtest"}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

// loadPublic returns the offered packages of a checkout.
// It reads source, since export data for a second system takes a full build.
func loadPublic(t *testing.T, dir, goos string) (public []*types.Package) {
	var stderr bytes.Buffer
	const fields = "-json=ImportPath,Dir,GoFiles,ImportMap,Deps"
	list := exec.CommandContext(t.Context(), "go", "list", "-buildvcs=false", fields, "-deps", "./...")
	list.Dir, list.Stderr = dir, &stderr
	list.Env = append(os.Environ(), "GOOS="+goos, "CGO_ENABLED=0")
	out, err := list.Output()
	require.NoError(t, err, "%s", &stderr)

	type listed struct {
		ImportPath, Dir string
		GoFiles, Deps   []string
		ImportMap       map[string]string
	}
	var all []listed
	var roots []string
	needed := map[string]bool{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		require.NoError(t, decoder.Decode(&p))
		all = append(all, p)
		path, isOurs := strings.CutPrefix(p.ImportPath, module+"/")
		if isOurs && slices.Contains(offeredPackages, path) {
			roots = append(roots, p.ImportPath)
			for _, path := range append(p.Deps, p.ImportPath) {
				needed[path] = true
			}
		}
	}
	checked := packages{"unsafe": types.Unsafe}
	for _, p := range all { // each comes after what it imports
		if !needed[p.ImportPath] || p.ImportPath == "unsafe" {
			continue
		}
		var sources []string
		for _, name := range p.GoFiles {
			text, err := os.ReadFile(filepath.Join(p.Dir, name))
			require.NoError(t, err)
			sources = append(sources, string(text))
		}
		checked.add(t, p.ImportPath, p.ImportMap, sources...)
	}
	for _, path := range roots {
		public = append(public, checked[path])
	}
	return public
}

// packages are those checked so far, by import path.
type packages map[string]*types.Package

// add checks a package's declarations. Vendored gives the real paths of the standard library's imports.
func (p packages) add(t *testing.T, path string, vendored map[string]string, sources ...string) *types.Package {
	positions := token.NewFileSet()
	var files []*ast.File
	for _, source := range sources {
		file, err := parser.ParseFile(positions, path, source, parser.SkipObjectResolution)
		require.NoError(t, err)
		files = append(files, file)
	}
	config := types.Config{IgnoreFuncBodies: true, Importer: importer(func(path string) (*types.Package, error) {
		return p[cmp.Or(vendored[path], path)], nil
	})}
	pkg, err := config.Check(path, positions, files, nil)
	require.NoError(t, err)
	p[path] = pkg
	return pkg
}

type importer func(path string) (*types.Package, error)

func (f importer) Import(path string) (*types.Package, error) { return f(path) }
