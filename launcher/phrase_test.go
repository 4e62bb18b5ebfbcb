package launcher

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A flag in any message of the trusted core, or of this package, may reach a Go caller.
func TestEachFlagInAMessageHasAField(t *testing.T) {
	flag, others := regexp.MustCompile(`(^|[ (])--[a-z-]+`), []string{"--continue", "--ulimit", "--audit"} // git's, Docker's, and one that only the command has
	files, _ := filepath.Glob("../internal/core/*/*.go")
	own, _ := filepath.Glob("*.go")
	require.NotEmpty(t, files)
	for _, name := range append(files, own...) {
		if strings.HasSuffix(name, "_test.go") || name == "phrase.go" {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			literal, ok := node.(*ast.BasicLit)
			if !ok || !strings.Contains(literal.Value, " ") {
				continue
			}
			text, _ := strconv.Unquote(literal.Value)
			for _, left := range flag.FindAllString(new(Cmd).phrase(text), -1) {
				assert.Contains(t, others, strings.TrimLeft(left, " ("), name)
			}
		}
	}
}
