package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

func TestIsWritableHeedsGuards(t *testing.T) {
	top := resolve.Canonical(t.TempDir())
	dir := top + "/app"
	t.Setenv("XDG_CACHE_HOME", dir+"/cache")
	const files = "../outside.log a.log logs/b.log node_modules/c.log tmp/d.log cache/contain/e.log linked.log"
	for name := range strings.FieldsSeq(files) {
		name = filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, nil, 0o600))
	}
	require.NoError(t, os.Symlink("a.log", dir+"/link"))
	require.NoError(t, os.Link(dir+"/linked.log", dir+"/twin"))

	for _, c := range []struct {
		name, file, guards string
		holder             plan.Holder
		isWritable         bool
	}{
		{"outside the grant", "../outside.log", "", plan.Kernel, false},
		{"no guard", "a.log", "", plan.Kernel, true},
		{"protected", "a.log", "protect=a.log", plan.Authorizer, false},
		{"hidden", "a.log", "hide=*.log", plan.Authorizer, false},
		{"in a protected directory", "logs/b.log", "protect=./logs", plan.Authorizer, false},
		{"another file is protected", "a.log", "protect=./logs", plan.Authorizer, true},
		{"unguarded", "a.log", "protect=*.log unguard=a.log", plan.Authorizer, true},
		{"by a symlink that can be replaced", "link", "protect=a.log", plan.Authorizer, true},
		{"by a protected symlink", "link", "protect=a.log protect=link", plan.Authorizer, false},
		{"with another name", "linked.log", "protect=*.log", plan.Authorizer, true},
		{"among packages", "node_modules/c.log", "hide=*.log", plan.Authorizer, true},
		{"in the temporary directory", "tmp/d.log", "protect=*.log", plan.Authorizer, true},
		{"in a cache", "cache/contain/e.log", "protect=*.log", plan.Authorizer, true},
		{"while learning", "a.log", "protect=a.log", plan.Nobody, true},
		{"under Seatbelt", "a.log", "protect=a.log", plan.Kernel, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			start := esauth.Record{
				Dir:    dir,
				Home:   top,
				HeldBy: map[esauth.Operation]string{esauth.Rename: string(c.holder)},
				Grant: []esauth.Granted{
					{Spec: "fs:rw:" + dir, Origin: policy.OriginGrant},
					{Spec: "fs:rw:" + dir + "/tmp", Origin: policy.OriginTemp},
				},
			}
			for text := range strings.FieldsSeq(c.guards) {
				kind, pattern, _ := strings.Cut(text, "=")
				start.Guards = append(
					start.Guards,
					esauth.Guard{Kind: kind, Pattern: pattern, Origin: policy.OriginGrant},
				)
			}
			assert.Equal(t, c.isWritable, IsWritable(start, dir+"/"+c.file))
		})
	}
}
