package seatbelt

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/macplan"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/internal/test/conformance"
	"github.com/contain/contain/internal/test/seatbelttest"
)

// checks are the operations that Seatbelt asks about for an action: of its
// object, and of its destination.
var checks = map[string]struct{ object, destination []string }{
	"read": {object: []string{"file-read-data"}}, "list": {object: []string{"file-read-data"}},
	"chdir": {object: []string{"file-read-metadata"}}, "getattr": {object: []string{"file-read-metadata"}},
	"readlink": {object: []string{"file-read-metadata"}},
	"write":    {object: []string{"file-write-data"}}, "truncate": {object: []string{"file-write-data"}},
	"create": {object: []string{"file-write-create"}}, "mkdir": {object: []string{"file-write-create"}},
	"unlink": {object: []string{"file-write-unlink"}},
	"chmod":  {object: []string{"file-write-mode"}}, "chown": {object: []string{"file-write-owner"}},
	"utimes":  {object: []string{"file-write-times"}},
	"bind":    {object: []string{"network-bind", "file-write-create"}},
	"connect": {object: []string{"network-outbound"}},
	"rename":  {[]string{"file-write-unlink"}, []string{"file-write-create"}},
	"link":    {[]string{"file-link"}, []string{"file-write-create"}},
	"exec":    {object: []string{"process-exec"}},
	"pty":     {object: []string{"file-read-data", "file-write-data"}},
}

// Where Seatbelt cannot see enough to agree, the planner has to refuse the grant
// or name the gap. The vectors need a case-sensitive volume, hence Linux.
func TestRulesAgreeWithTheVectors(t *testing.T) {
	vectors, err := conformance.Load()
	require.NoError(t, err)
	require.NotEmpty(t, vectors)
	for _, v := range vectors {
		t.Run(v.Name, func(t *testing.T) {
			root, err := filepath.EvalSymlinks(t.TempDir())
			require.NoError(t, err)
			v, err := v.Plant(root)
			require.NoError(t, err)
			p := anchor(t, resolve.Find, v.Grant...)
			guards, err := guard.New(guard.RulesOf(v.Guards), guard.Place{Dir: root, Granted: []string{root}})
			require.NoError(t, err)
			if guards != nil {
				p.Exclusions = []policy.Exclusion{guards}
			}
			host := macplan.Mac{NoClient: "no client"}.Host()
			planned, err := plan.Make(host, plan.Request{Mode: plan.Default, Own: p})
			if err != nil {
				require.Equal(t, "argv", v.Needs, err)
				return
			}
			search := exec.Search{Path: v.SearchPath, Dir: root, Find: resolve.Find}
			pins, err := exec.PinEntries(p.Grant, search, nil)
			require.NoError(t, err)

			allowed := allows(t, model(t, Input{Policy: p, Programs: Programs("", pins, search)}), v)
			gap := map[string]string{"argv": "argv[0]", "links": "hard links"}[v.Needs]
			if gap != "" && allowed && v.Decision == esauth.Deny {
				assert.Contains(t, planned.Warnings[0].WithFlags, gap)
			} else {
				assert.Equal(t, v.Decision == esauth.Allow, allowed)
			}
		})
	}
}

func allows(t *testing.T, m *seatbelttest.Model, v conformance.Vector) bool {
	require.Contains(t, checks, v.Action)
	all := true
	ask := func(path string, operations ...string) {
		for _, operation := range operations {
			all = all && m.Allows(seatbelttest.Query{Operation: operation, Path: path})
		}
	}
	ask(v.Object, checks[v.Action].object...)
	ask(v.Destination, checks[v.Action].destination...)
	if v.Action == "exec" {
		file, err := resolve.Find(v.Object)
		require.NoError(t, err)
		defer file.Close()
		image := exec.Predict(file, v.Argv, resolve.Find)
		defer image.Close()
		if image.Script {
			ask(image.Program.Path, "process-exec-interpreter")
		}
	}
	return all
}
