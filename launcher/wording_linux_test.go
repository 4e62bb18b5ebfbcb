package launcher

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A message of any of these packages may reach a Go caller, so it must name an option by an option.Name.
func TestNoMessageSpellsAFlag(t *testing.T) {
	flag := regexp.MustCompile(`["( ](--[a-z-]+|-[CpP]\b)`)
	// These are git's, Docker's and Claude's flags, and those in text that only the contain command prints.
	allowed := regexp.MustCompile(`--(continue|ulimit|audit|hook|bare|settings)|use --kernel-only|--children and`)
	check := func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			if literal, ok := node.(*ast.BasicLit); ok && strings.Contains(literal.Value, " ") {
				assert.NotRegexp(t, flag, allowed.ReplaceAllString(literal.Value, ""), name)
			}
			pair, ok := node.(*ast.KeyValueExpr)
			return !ok || fmt.Sprint(pair.Key) != "Flag"
		})
		return nil
	}
	for _, dir := range strings.Fields("../launcher ../grant core linux macos room front/profile front/project") {
		require.NoError(t, filepath.WalkDir(filepath.Join("../internal", dir), check))
	}
}

func TestCallersOwnTextIsNotReworded(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mkdir -p out --fast")
	require.NoError(t, os.Mkdir(dir, 0o700))
	for namesFlags, name := range map[bool]string{false: "Dir", true: "-C"} {
		cmd := &Cmd{Args: []string{"/bin/true"}, Dir: dir, Profiles: []Profile{SystemProfile()}, NamesFlags: namesFlags}
		require.NoError(t, cmd.Run())
		want := "the working directory " + dir + " is not granted; grant it, or choose another with " + name
		assert.Contains(t, cmd.Warnings(), want)
	}
}

func TestStartErrorNamesOptionsInTheCallersTerms(t *testing.T) {
	for namesFlags, want := range map[bool]string{
		false: "Loopback needs the authorizer, so it cannot go with ModeKernelOnly",
		true:  "--loopback needs the authorizer, so it cannot go with --kernel-only",
	} {
		cmd := &Cmd{Args: []string{"/bin/true"}, Mode: ModeKernelOnly, NamesFlags: namesFlags}
		cmd.Loopback = true
		assert.EqualError(t, cmd.Run(), want)
	}
}

func TestErrorInAProfileNamesAField(t *testing.T) {
	file := filepath.Join(t.TempDir(), "wildcard.toml")
	const text = "version = 1\ngrants = ['net:connect:*.example.test:443']"
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	err := (&Cmd{Args: []string{"/bin/true"}}).LoadProfiles(file)
	assert.ErrorContains(t, err, "admit a whole domain with Domains")
}
