package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestViewMountsPrivateDirectories(t *testing.T) {
	f := newViewFixture(t)
	unchanged := f.guard(f.decoy)
	for _, dir := range []string{f.decoy, "/dev/shm"} {
		r := f.inView(private(f.decoy), "--audit-all").probe("create", dir+"/own", "text", "then", "read", dir+"/own", "then", "list", dir).answers("ok [own]")
		assert.Empty(t, r.decisions("read", ""), "the read did not leave the kernel")
	}
	f.inView(private(f.decoy)).probe("read", f.secret).answers("ENOENT")
	assert.NoFileExists(t, "/dev/shm/own")
	unchanged()
}

func TestViewKeepsAReadOnlyTreeSoWhenItsMountIsMoved(t *testing.T) {
	f := newViewFixture(t)
	tree := filepath.Dir(f.write(f.decoy+"/way/tree/file", "text"))
	defer f.guard(f.decoy)()
	d := f.inView(private(f.decoy), ro(tree)).drive()
	require.Equal(t, "ok", d.does("$P rename %[1]s/way %[1]s/moved", f.decoy))
	require.Equal(t, "ok text", d.does("$P read %s/moved/tree/file", f.decoy))
	for _, step := range []string{"write file changed", "chmod file 511", "create new text", "unlink file"} {
		assert.Regexp(t, `\nE[A-Z]+$|^EACCES in step 1$`, d.does("$P chdir %s/moved/tree then %s", f.decoy, step))
	}
	assert.Regexp(t, "^E[A-Z]+$", d.does("$P create %s/moved/tree/file changed", f.decoy))

	// Nor is the next session's mount led astray.
	d.wait()
	f.contain(private(f.decoy)).probe("symlink", "moved", f.decoy+"/way").answers("ok")
	r := f.contain(fast, private(f.decoy), ro(tree)).start(probePath, "read", f.decoy+"/moved/tree/file")
	r.wait().answers("ENOENT")
	assert.Contains(t, f.read(r.log), "cannot enter the private")
}

func TestViewIsNotUsedWhereToolsCouldReadTheAgentsFiles(t *testing.T) {
	f := newViewFixture(t)
	agent := f.parent(fast, private(f.decoy), ro(f.secret), "--children=fs:ro:"+binDir)
	agent.probe("read", f.secret, "then", "spawn", probePath, "read", f.secret).prints("ok " + secretText + "\nENOENT\n")
	assert.Contains(t, agent.dryRun(), "no-view (the command's programs share")
}

func TestViewLeavesNoPlaceholderInALastingStore(t *testing.T) {
	f := newViewFixture(t)
	f.inView(private(f.decoy)).probe("mkdir", f.decoy+"/own", "then", "chmod", f.decoy+"/own", 0).answers("ok")
	first := f.inView(private(f.decoy), ro(f.secret)).drive()
	f.inView(private(f.decoy), ro(f.secret)).probe("read", f.secret).answers("ok " + secretText)
	assert.Equal(t, "ok 100644", first.does("$P lstat %s", f.secret))
	first.wait()
	f.contain(private(f.decoy)).probe("list", f.decoy, "then", "rmdir", f.decoy+"/own").prints("ok [own]\nok\n")
}

func TestViewMountsAnAdditionUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"plain", "in a private directory", "in /tmp"} {
		t.Run(name, func(t *testing.T) {
			f := newViewFixture(t)
			flags := map[string][]string{"in a private directory": {private(f.decoy)}, "in /tmp": {private("/tmp")}}[name]
			outer := f.decoy + "/outer"
			first, added := f.mkdir(outer+"/first"), filepath.Dir(f.write(outer+"/added/file", "text"))
			d := f.inView(append(flags, live, rw(first))...).drive()
			isSeen := func(file string) bool { return d.does("$P lstat %s", file) != "ENOENT" }
			assert.False(t, isSeen(added+"/file"))

			// A reader and a writer have one file, so that locks and watches work.
			f.allow("fs:rw:" + added)
			assert.Equal(t, "ok new", d.does("$P see-creation %s new", added))
			lock := func(step string) string {
				return "syscall " + fmt.Sprint(unix.SYS_FLOCK) + " " + step + " " + fmt.Sprint(unix.LOCK_EX|unix.LOCK_NB)
			}
			assert.Regexp(t, "\nEAGAIN$", d.does("$P open %[1]s/file 0 then open %[1]s/file 1 then %s then %s", added, lock("@1"), lock("@2")))

			f.allow("fs:ro:" + outer)
			assert.True(t, isSeen(f.write(outer+"/beside", "text")))
			assert.Equal(t, "ok\nok", d.does("$P create %s/file text then create %s/other text", first, added))
			f.subcommand("revoke", "fs:rw:"+added).succeeds()
			assert.Equal(t, "ok text\nEACCES", d.does("$P read %[1]s/file then write %[1]s/file changed", added))
			f.subcommand("revoke", "fs:ro:"+outer).succeeds()
			assert.False(t, isSeen(added+"/file") || isSeen(outer+"/beside"))
			assert.Equal(t, "ok\nok texts", d.does("$P append %[1]s/file s then read %[1]s/file", first))
			assert.NotContains(t, d.wait().succeeds().stderr, "has not followed")
			assert.Equal(t, "text", f.read(added+"/file"))
		})
	}
}
