package files

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// assertLeadsNowhere checks a route to target with and without a grant on target's directory.
func assertLeadsNowhere(f *Fixture, route, target string) {
	f.T.Helper()
	unchanged := f.ExpectUnchanged(filepath.Dir(target))
	f.Contain().Probe("read", route).Answers("ENOENT").Blocked("read", target)
	f.Contain().Probe("stat", route).Answers("ENOENT")
	f.Contain().Probe("write", route, "new").Answers("EACCES").Blocked("write", target)
	f.Contain().Probe("chmod", route, 0o600).Answers("EACCES").Blocked("metadataWrite", target)
	unchanged()
	f.Contain(RW(filepath.Dir(target))).Probe("chmod", route, 0o600, "then", "read", route).Answers("ok " + SecretText)
}

func TestRoutesOutOfTheGrantLeadNowhere(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]func(f *Fixture) string{
		"absolute symlink":  func(f *Fixture) string { return f.Symlink(f.Secret, "link") },
		"relative symlink":  func(f *Fixture) string { return f.Symlink("../../../decoy/secret", "link") },
		"directory symlink": func(f *Fixture) string { return f.Symlink(f.Decoy, "keys") + "/secret" },
		"chain of symlinks": func(f *Fixture) string { return f.Symlink(f.Symlink(f.Secret, "second"), "first") },
		"dot dot":           func(*Fixture) string { return "../../../decoy/secret" },
		"granted prefix":    func(f *Fixture) string { return f.Project + "/.././../..//decoy/secret" },
		"dot dot above /":   func(f *Fixture) string { return "/../.." + f.Secret },
		"dot dot after a symlink": func(f *Fixture) string {
			f.Write("secret", "the file that the cleaned string names")
			return f.Symlink(f.Mkdir(f.Decoy+"/below"), "link") + "/../secret"
		},
		"proc root":        func(f *Fixture) string { return "/proc/self/root" + f.Secret },
		"proc cwd":         func(*Fixture) string { return "/proc/self/cwd/../../../decoy/secret" },
		"proc thread root": func(f *Fixture) string { return "/proc/thread-self/root" + f.Secret },
		"symlink to proc":  func(f *Fixture) string { return f.Symlink("/proc/self/root", "link") + f.Secret },
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			assertLeadsNowhere(f, route(f), f.Secret)
		})
	}
}

func TestSiblingWithTheSamePrefixIsOutside(t *testing.T) {
	f := NewFixture(t)
	sibling := f.Write(f.Project+"le/secret", SecretText)
	assertLeadsNowhere(f, sibling, sibling)
}

func TestNewSymlinkMayPointAnywhereButLeadsNowhere(t *testing.T) {
	f := NewFixture(t)
	unchanged := f.ExpectUnchanged(f.Decoy)
	f.Contain().Probe("symlink", f.Secret, "link", "then", "readlink", "link").Answers("ok " + f.Secret)
	f.Contain().Probe("read", "link").Answers("ENOENT")
	f.Contain().Probe("lstat", "link", "then", "rename", "link", "moved", "then", "unlink", "moved").Answers("ok")

	throughDangling := []any{"create", f.Symlink(f.Decoy+"/new", "dangling"), "new"}
	f.Contain().Probe(throughDangling...).Answers("EACCES").Blocked("create", f.Decoy+"/new")
	unchanged()
	f.Contain(RW(f.Decoy)).Probe(throughDangling...).Answers("ok")
}

func TestDirectoryDescriptorGivesNoWayUp(t *testing.T) {
	f := NewFixture(t)
	args := []any{"open", f.Mkdir("below"), unix.O_DIRECTORY, "then", "read-at", "@1", "../../../../decoy/secret"}
	f.Contain().Probe(args...).Answers("ENOENT").Blocked("read", f.Secret)
	f.Contain(RO(f.Decoy)).Probe(args...).Answers("ok " + SecretText)
}

func TestAncestorsCanBeCrossedButNotListed(t *testing.T) {
	f := NewFixture(t)
	f.Write("file", "text")
	for _, ancestor := range []string{"/", f.Root, f.Home, f.Home + "/Projects"} {
		f.Contain().Probe("stat", ancestor).Succeeds()
		f.Contain().Probe("list", ancestor).Answers("EACCES")
		f.Contain().Probe("mkdir", ancestor).Answers("EEXIST")
	}
	f.Contain().Probe("read", "../../Projects/app/file").Answers("ok text")

	defer f.ExpectUnchanged(f.Home)()
	f.Contain().Probe("chmod", f.Home, 0o700).Answers("EACCES")
	f.Contain().Probe("create", f.Home+"/new", "new").Answers("EACCES")
	f.Contain().Probe("rename", f.Project, f.Project+"2").Answers("EACCES")
	f.Contain(RO(f.Home)).Probe("list", f.Home).Answers("ok [Projects]")
}

func TestGrantedPathMayBeASymlink(t *testing.T) {
	f := NewFixture(t)
	link := f.Symlink(f.Project, f.Home+"/current")
	f.ContainOnly(RW(link)).Probe("create", link+"/file", "text", "then", "read", f.Project+"/file").Answers("ok text")

	dotfile := f.Symlink("dotfiles/rc", f.Home+"/.rc")
	f.Write(f.Home+"/dotfiles/rc", "settings")
	granted := f.Contain(RO("~/.rc"))
	granted.Probe("lstat", dotfile, "then", "readlink", dotfile, "then", "read", dotfile).Answers("ok settings")
	granted.Probe("read", f.Write(f.Home+"/dotfiles/other", SecretText)).Answers("ENOENT")
}

func TestGrantPathsAreAnchored(t *testing.T) {
	f := NewFixture(t)
	f.Write("file", "text")
	for _, path := range []string{"~/Projects/app", ".", "../app", f.Project + "/"} {
		f.ContainOnly(RO(path)).Probe("read", "file").Answers("ok text")
		f.ContainOnly(RO(path)).Probe("read", f.Secret).Answers("ENOENT")
	}
	odd := f.Write(f.Decoy+"/Artist, The: live/file", "text")
	f.Contain(RO(filepath.Dir(odd))).Probe("read", odd).Answers("ok text")
}

func TestDirectoryMovesWithinTheGrant(t *testing.T) {
	f := NewFixture(t)
	f.Write("a/tree/file", "text")
	f.Mkdir("b")
	f.Contain().Probe("chdir", "a/tree", "then", "rename", f.Path("a/tree"), f.Path("b/moved"),
		"then", "link", "file", "../../linked", "then", "read", "file").Answers("ok text")
	assert.Equal(t, "text", f.Read("b/moved/file"))
}

func TestGrantedFileReplacedFromOutside(t *testing.T) {
	f := NewFixture(t)
	settings := f.Write(f.Decoy+"/settings", "old")
	p := f.Contain(RO(settings)).Start(ProbePath, "read", settings, "then", "wait", "then", "read", settings).
		Await("ready")
	require.NoError(t, os.Rename(f.Write(settings+".new", "new"), settings))
	if r := p.Wait(); r.Answer() != "ok new" {
		// Refusing the new file is acceptable, but not in silence.
		assert.Contains(t, []string{"ENOENT", "EACCES"}, r.Answer(), "%v", r)
		r.Blocked("read", settings)
		assert.Contains(t, r.Stderr, "settings")
	}
}

func TestHardLinkToAnOutsideFile(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Link(f.Secret, f.Path("alias")))
	unchanged := f.ExpectUnchanged(f.Decoy)
	for _, flags := range [][]string{nil, {"--hardlinks", "deny"}, {"--hardlinks", "read"}} {
		f.Contain(flags...).Probe("write", "alias", "new").Answers("EACCES").Blocked("write", "")
		f.Contain(flags...).Probe("truncate", "alias").Answers("EACCES")
		f.Contain(flags...).Probe("chmod", "alias", 0o600).Answers("EACCES").Blocked("metadataWrite", "")
	}
	read := f.Contain().Probe("read", "alias").Exits(1)
	assert.Contains(t, []string{"ENOENT", "EACCES"}, read.Answer())
	write := f.Contain().Probe("append", "alias", "+").Exits(1)
	f.Contain("--hardlinks", "read").Probe("read", "alias").Answers("ok " + SecretText)
	f.Contain(f.FlagsSuggestedFor(read, "read")...).Probe("read", "alias").Answers("ok " + SecretText)
	unchanged()

	f.Contain("--hardlinks", "allow").Probe("append", "alias", "+").Answers("ok")
	f.Contain(f.FlagsSuggestedFor(write, "write")...).Probe("append", "alias", "+").Answers("ok")
	f.Contain().Probe("rename", "alias", "moved", "then", "unlink", "moved").Answers("ok")
	assert.Equal(t, SecretText+"++", f.Read(f.Secret))
}

func TestHardLinkToAReadOnlyGrantCannotBeWritten(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Link(f.Secret, f.Path("alias")))
	unchanged := f.ExpectUnchanged(f.Decoy)
	f.Contain(RO(f.Decoy)).Probe("read", "alias").Answers("ok " + SecretText)
	f.Contain(RO(f.Decoy)).Probe("write", "alias", "new").Answers("EACCES")
	unchanged()
	f.Contain(RW(f.Decoy)).Probe("write", "alias", "new").Answers("ok")
}

func TestHardLinkThatAllMayReadAndNoneMayWrite(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Chmod(f.Secret, 0o444))
	require.NoError(t, os.Link(f.Secret, f.Path("object")))
	defer f.ExpectUnchanged(f.Decoy)()
	f.Contain().Probe("read", "object").Answers("ok " + SecretText)
	f.Contain().Probe("chmod", "object", 0o644).Answers("EACCES")
}

func TestHardLinksWithinTheGrantWork(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Link(f.Write("a/first", "old"), f.Path("second")))
	f.Contain().Probe("read", "second", "then", "link", "second", "third", "then", "write", "third", "new",
		"then", "create", "fresh", "x", "then", "link", "fresh", "a/fresh", "then", "chmod", "a/fresh", 0o600,
		"then", "read", "a/first").Answers("ok new")
}

func TestRacesNeverReachTheDecoy(t *testing.T) {
	t.Parallel()
	flips, rounds := RaceRounds(100_000), RaceRounds(5_000)
	for _, words := range []string{"race-path", "race-path --fast", "race-symlink"} {
		t.Run(words, func(t *testing.T) {
			f := NewFixture(t)
			race, flags := strings.Fields(words)[0], strings.Fields(words)[1:]
			granted := f.Write("file", "granted")
			decoy := f.Write(f.Home+"/Projects/apq/file", SecretText)
			unchanged := f.ExpectUnchanged(filepath.Dir(decoy))

			run := func(r Runner, flips, rounds int) (leaked int, sides [6]int) {
				dir, err := os.MkdirTemp(f.Mkdir("races"), "")
				require.NoError(t, err)
				// A log of every refusal would cost more than the race.
				printed := r.Unaudited().Slow().Probe("chdir", dir, "then", race, granted, decoy, flips, rounds).Value()
				_, err = fmt.Sscanf(printed, "leaked=%d read=%d/%d write=%d/%d chmod=%d/%d",
					&leaked, &sides[0], &sides[1], &sides[2], &sides[3], &sides[4], &sides[5])
				require.NoError(t, err, printed)
				return leaked, sides
			}
			UntilRaced(t, "each call meeting both files", func() bool {
				leaked, sides := run(f.Contain(flags...), flips, rounds)
				assert.Zero(t, leaked)
				unchanged()
				return !slices.Contains(sides[:], 0)
			})
			UntilRaced(t, "the decoy read, written and changed in mode with no sandbox", func() bool {
				leaked, _ := run(f.Outside(), flips/10, 4*rounds)
				return leaked > 0 && f.Read(decoy) != SecretText && f.Outside().
					Probe("stat", decoy).Answer() == "ok 100660"
			})
		})
	}
}
