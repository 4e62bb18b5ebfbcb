package e2e

import (
	"fmt"
	"os"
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
	require.Equal(t, "EBUSY", d.does("$P rename %[1]s/way %[1]s/moved", f.decoy))
	f.moveWayInAnotherSession()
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

// moveWayInAnotherSession changes the lasting store that stands in for the decoy.
func (f *fixture) moveWayInAnotherSession() {
	f.contain(private(f.decoy)).probe("rename", f.decoy+"/way", f.decoy+"/moved").succeeds()
}

func TestViewRevokesAnAdditionWhoseMountHasBeenMoved(t *testing.T) {
	f := newViewFixture(t)
	tree := filepath.Dir(f.write(f.decoy+"/way/tree/file", "text"))
	d := f.inView(private(f.decoy), live).drive()
	f.allow("fs:rw:" + tree)
	f.moveWayInAnotherSession()
	require.Equal(t, "ok text", d.does("$P read %s/moved/tree/file", f.decoy))
	f.subcommand("revoke", "fs:rw:"+tree).succeeds()
	assert.Equal(t, "ENOENT", d.does("$P read %s/moved/tree/file", f.decoy))
	d.wait()
}

// The kernel names a directory in a mount that has been taken off as if that mount were the root.
func TestViewTakesNoRevokedTreeForTheProject(t *testing.T) {
	f := newViewFixture(t)
	f.write("file", "own")
	f.write(f.decoy+f.project+"/file", secretText)
	defer f.guard(f.decoy)()
	defer f.guard(f.project)()
	d := f.inView(live, journalled).drive()
	f.allow("fs:ro:" + f.decoy)
	assert.Equal(t, "ok "+secretText, d.does("cd %s && $P read file", f.decoy+f.project))
	f.subcommand("revoke", "fs:ro:"+f.decoy).succeeds()
	for _, name := range []string{"file", "././file", "/proc/self/cwd/file"} {
		for _, step := range []string{"read %s", "write %s changed", "chmod %s 384"} {
			assert.Regexp(t, "^(ENOENT|EACCES)$", d.does("$P "+step, name), step, name)
		}
	}
	d.wait()
}

func TestViewStrandsNobodyInATreeThatIsStillGranted(t *testing.T) {
	f := newViewFixture(t)
	near, err := os.MkdirTemp("/tmp", "e2e")
	require.NoError(t, err)
	defer os.RemoveAll(near)
	d := f.inView(live, private("/tmp")).drive()
	f.allow("fs:rw:"+f.mkdir(near+"/a"), "fs:rw:"+f.mkdir(near+"/b"))
	for dir, revoked := range map[string]string{f.project: "fs:ro:" + f.home + "/Projects", near + "/b": "fs:rw:" + near + "/a"} {
		f.allow(revoked)
		assert.Equal(t, "ok\nok", d.does("$P chdir %s then create old text", dir))
		assert.Equal(t, "ok", d.does("cd %s && $P rename old %[1]s/new", dir))
		f.subcommand("revoke", revoked).succeeds()
		assert.Equal(t, "ok "+dir+"\nok\nok texts", d.does("$P getcwd then append new s then read new"))
	}
	d.wait()
}

func TestViewMountsADirectoryThatIsReplacedAndAllowedAgain(t *testing.T) {
	f := newViewFixture(t)
	d := f.inView(live).drive()
	f.allow("fs:ro:" + f.decoy)
	require.NoError(t, os.Rename(f.decoy, f.root+"/old"))
	f.write(f.decoy+"/new", "text")
	f.allow("fs:rw:" + f.decoy)
	assert.Equal(t, "ok [new]", d.does("$P list %s", f.decoy))
	d.wait()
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
