package changes

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/resolve"
)

func TestIgnoredDirectoriesAreThoseThatGitWouldIgnore(t *testing.T) {
	root := resolve.Canonical(t.TempDir())
	const rules = "{src,lib}\n{{name}}/\nopen{\n\\{x\\}\nout*\n!outline\n/top\n"
	require.NoError(t, os.WriteFile(root+"/.gitignore", []byte(rules), 0o600))
	for dir, isIgnored := range map[string]bool{
		"src": false, "lib": false, "{src,lib}": true, "name": false, "a/{{name}}": true, "open{": true, "{x}": true,
		"output": true, "outline": false, "top": true, "a/top": false,
	} {
		assert.Equal(t, isIgnored, newIgnores(root, nil).isIgnored(root+"/"+dir, false), dir)
	}
}
