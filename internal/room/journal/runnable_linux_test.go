package journal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/internal/test/journaltest"
)

func TestTallyNamesWhatMayRunOutside(t *testing.T) {
	const tree = ".git/HEAD=ref:refs/heads/main .git/objects/ .git/refs/ .gitignore=.* .gen/ .vscode/ build/ " +
		"node_modules/.bin/ node_modules/a/node_modules/.bin/ .venv/bin/ .venv/site-packages/ ready/bin/ src/"
	for script, want := range map[string]string{
		"write node_modules/.bin/a 1; write node_modules/.bin/b 1": "node_modules/.bin",
		"write node_modules/a/node_modules/.bin/a 1":               "",
		"write node_modules/a/package.json 1":                      "",
		"write .venv/bin/pip 1; write .venv/site-packages/a.pth 1": ".venv/bin .venv/site-packages/a.pth",
		"mv ready venv": "venv/bin",
		"write model.pth 1; write .pnpmfile.cjs 1":                 ".pnpmfile.cjs",
		"write .gen/Makefile 1; mkdir dist; write dist/setup.py 1": "",
		"write build/Makefile 1":                                   "build/Makefile",
		"write .envrc 1; write .vscode/tasks.json 1":               ".envrc .vscode/tasks.json",
		"write .gitignore src; write src/package.json 1":           "src/package.json",
	} {
		s := journaltest.Start(t, tree)
		s.Run(script)
		assert.Equal(t, want, strings.ReplaceAll(strings.Join(Tally(s.End()).Runnable, " "), s.Root+"/", ""), script)
	}
}
