package view

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestViewMountsPrivateDirectories(t *testing.T) {
	f := NewViewFixture(t)
	unchanged := f.ExpectUnchanged(f.Decoy)
	for _, dir := range []string{f.Decoy, "/dev/shm"} {
		r := f.InView(Private(f.Decoy), "--audit-all").
			Probe("create", dir+"/own", "text", "then", "read", dir+"/own", "then", "list", dir).Answers("ok [own]")
		assert.Empty(t, r.Decisions("read", ""), "the read did not leave the kernel")
	}
	f.InView(Private(f.Decoy)).Probe("read", f.Secret).Answers("ENOENT")
	assert.NoFileExists(t, "/dev/shm/own")
	unchanged()
}

func TestViewKeepsAReadOnlyTreeSoWhenItsMountIsMoved(t *testing.T) {
	f := NewViewFixture(t)
	tree := filepath.Dir(f.Write(f.Decoy+"/way/tree/file", "text"))
	defer f.ExpectUnchanged(f.Decoy)()
	d := f.InView(Private(f.Decoy), RO(tree)).StartShell()
	require.Equal(t, "EBUSY", d.Does("$P rename %[1]s/way %[1]s/moved", f.Decoy))
	moveAncestorInAnotherSession(f)
	require.Equal(t, "ok text", d.Does("$P read %s/moved/tree/file", f.Decoy))
	for _, step := range []string{"write file changed", "chmod file 511", "create new text", "unlink file"} {
		assert.Regexp(t, `\nE[A-Z]+$|^EACCES in step 1$`, d.Does("$P chdir %s/moved/tree then %s", f.Decoy, step))
	}
	assert.Regexp(t, "^E[A-Z]+$", d.Does("$P create %s/moved/tree/file changed", f.Decoy))

	// Nor is the next session's mount led astray.
	d.Wait()
	f.Contain(Private(f.Decoy)).Probe("symlink", "moved", f.Decoy+"/way").Answers("ok")
	r := f.Contain(Fast, Private(f.Decoy), RO(tree)).Start(ProbePath, "read", f.Decoy+"/moved/tree/file")
	r.Wait().Answers("ENOENT")
	assert.Contains(t, f.Read(r.Log), "cannot enter the private")
}

// moveAncestorInAnotherSession has a second session change the persistent private directory that replaces the decoy
// directory.
func moveAncestorInAnotherSession(f *Fixture) {
	f.Contain(Private(f.Decoy)).Probe("rename", f.Decoy+"/way", f.Decoy+"/moved").Succeeds()
}

func TestViewRevokesAnAdditionWhoseMountHasBeenMoved(t *testing.T) {
	f := NewViewFixture(t)
	tree := filepath.Dir(f.Write(f.Decoy+"/way/tree/file", "text"))
	d := f.InView(Private(f.Decoy), Live).StartShell()
	f.Allow("fs:rw:" + tree)
	moveAncestorInAnotherSession(f)
	require.Equal(t, "ok text", d.Does("$P read %s/moved/tree/file", f.Decoy))
	f.Subcommand("revoke", "fs:rw:"+tree).Succeeds()
	assert.Equal(t, "ENOENT", d.Does("$P read %s/moved/tree/file", f.Decoy))
	d.Wait()
}

// The kernel names a directory in a mount that has been taken off as if that mount were the root.
func TestViewTakesNoRevokedTreeForTheProject(t *testing.T) {
	f := NewViewFixture(t)
	f.Write("file", "own")
	f.Write(f.Decoy+f.Project+"/file", SecretText)
	defer f.ExpectUnchanged(f.Decoy)()
	defer f.ExpectUnchanged(f.Project)()
	d := f.InView(Live, Journal).StartShell()
	f.Allow("fs:ro:" + f.Decoy)
	assert.Equal(t, "ok "+SecretText, d.Does("cd %s && $P read file", f.Decoy+f.Project))
	f.Subcommand("revoke", "fs:ro:"+f.Decoy).Succeeds()
	for _, name := range []string{"file", "././file", "/proc/self/cwd/file"} {
		for _, step := range []string{"read %s", "write %s changed", "chmod %s 384"} {
			assert.Regexp(t, "^(ENOENT|EACCES)$", d.Does("$P "+step, name), step, name)
		}
	}
	d.Wait()
}

func TestViewStrandsNobodyInATreeThatIsStillGranted(t *testing.T) {
	f := NewViewFixture(t)
	near, err := os.MkdirTemp("/tmp", "e2e")
	require.NoError(t, err)
	defer os.RemoveAll(near)
	d := f.InView(Live, Private("/tmp")).StartShell()
	f.Allow("fs:rw:"+f.Mkdir(near+"/a"), "fs:rw:"+f.Mkdir(near+"/b"))
	for dir, revoked := range map[string]string{
		f.Project: "fs:ro:" + f.Home + "/Projects", near + "/b": "fs:rw:" + near + "/a",
	} {
		f.Allow(revoked)
		assert.Equal(t, "ok\nok", d.Does("$P chdir %s then create old text", dir))
		assert.Equal(t, "ok", d.Does("cd %s && $P rename old %[1]s/new", dir))
		f.Subcommand("revoke", revoked).Succeeds()
		assert.Equal(t, "ok "+dir+"\nok\nok texts", d.Does("$P getcwd then append new s then read new"))
	}
	d.Wait()
}

func TestViewMountsADirectoryThatIsReplacedAndAllowedAgain(t *testing.T) {
	f := NewViewFixture(t)
	d := f.InView(Live).StartShell()
	f.Allow("fs:ro:" + f.Decoy)
	require.NoError(t, os.Rename(f.Decoy, f.Root+"/old"))
	f.Write(f.Decoy+"/new", "text")
	f.Allow("fs:rw:" + f.Decoy)
	assert.Equal(t, "ok [new]", d.Does("$P list %s", f.Decoy))
	d.Wait()
}

func TestViewIsNotUsedWhereToolsCouldReadTheAgentsFiles(t *testing.T) {
	f := NewViewFixture(t)
	agent := f.Parent(Fast, Private(f.Decoy), RO(f.Secret), "--children=fs:ro:"+BinDir)
	agent.Probe("read", f.Secret, "then", "spawn", ProbePath, "read", f.Secret).
		Prints("ok " + SecretText + "\nENOENT\n")
	assert.Contains(t, agent.DryRun(), "no-view (the command's programs share")
}

func TestViewLeavesNoPlaceholderInALastingStore(t *testing.T) {
	f := NewViewFixture(t)
	f.InView(Private(f.Decoy)).Probe("mkdir", f.Decoy+"/own", "then", "chmod", f.Decoy+"/own", 0).Answers("ok")
	first := f.InView(Private(f.Decoy), RO(f.Secret)).StartShell()
	f.InView(Private(f.Decoy), RO(f.Secret)).Probe("read", f.Secret).Answers("ok " + SecretText)
	assert.Equal(t, "ok 100644", first.Does("$P lstat %s", f.Secret))
	first.Wait()
	f.Contain(Private(f.Decoy)).Probe("list", f.Decoy, "then", "rmdir", f.Decoy+"/own").Prints("ok [own]\nok\n")
}

func TestViewMountsAnAdditionUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"plain", "in a private directory", "in /tmp"} {
		t.Run(name, func(t *testing.T) {
			f := NewViewFixture(t)
			flags := map[string][]string{
				"in a private directory": {Private(f.Decoy)}, "in /tmp": {Private("/tmp")},
			}[name]
			outer := f.Decoy + "/outer"
			first, added := f.Mkdir(outer+"/first"), filepath.Dir(f.Write(outer+"/added/file", "text"))
			d := f.InView(append(flags, Live, RW(first))...).StartShell()
			isSeen := func(file string) bool { return d.Does("$P lstat %s", file) != "ENOENT" }
			assert.False(t, isSeen(added+"/file"))

			// A reader and a writer have one file, so that locks and watches work.
			f.Allow("fs:rw:" + added)
			assert.Equal(t, "ok new", d.Does("$P see-creation %s new", added))
			lock := func(step string) string {
				return "syscall " + fmt.Sprint(unix.SYS_FLOCK) + " " + step + " " +
					fmt.Sprint(unix.LOCK_EX|unix.LOCK_NB)
			}
			assert.Regexp(t, "\nEAGAIN$",
				d.Does("$P open %[1]s/file 0 then open %[1]s/file 1 then %s then %s", added, lock("@1"), lock("@2")))

			f.Allow("fs:ro:" + outer)
			assert.True(t, isSeen(f.Write(outer+"/beside", "text")))
			assert.Equal(t, "ok\nok", d.Does("$P create %s/file text then create %s/other text", first, added))
			f.Subcommand("revoke", "fs:rw:"+added).Succeeds()
			assert.Equal(t, "ok text\nEACCES", d.Does("$P read %[1]s/file then write %[1]s/file changed", added))
			f.Subcommand("revoke", "fs:ro:"+outer).Succeeds()
			assert.False(t, isSeen(added+"/file") || isSeen(outer+"/beside"))
			assert.Equal(t, "ok\nok texts", d.Does("$P append %[1]s/file s then read %[1]s/file", first))
			assert.NotContains(t, d.Wait().Succeeds().Stderr, "has not followed")
			assert.Equal(t, "text", f.Read(added+"/file"))
		})
	}
}
