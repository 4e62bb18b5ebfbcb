package gitdata

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/resolve"
)

func TestIgnoredFilesAreThoseThatGitWouldIgnore(t *testing.T) {
	root := resolve.Canonical(t.TempDir())
	const rules = "{src,lib}\n{{name}}/\nopen{\n\\{x\\}\nout*\n!outline\n/top\nbuild/\n*.o\n"
	require.NoError(t, os.WriteFile(root+"/.gitignore", []byte(rules), 0o600))
	ignores := NewIgnores(root, func(canonical string) string { return canonical })
	for file, isIgnored := range map[string]bool{
		"src/f": false, "lib/f": false, "{src,lib}/f": true, "name/f": false, "a/{{name}}/f": true, "open{/f": true,
		"{x}/f": true, "output/f": true, "outline/f": false, "top/f": true, "a/top/f": false, "build": false,
		"build/outline": true, "a/b.o": true,
	} {
		assert.Equal(t, isIgnored, ignores.Covers(root+"/"+file), file)
	}
}
