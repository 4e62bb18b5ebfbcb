package e2e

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
)

// assertLeadsNowhere checks a route to target with and without a grant on target's directory.
func (f *fixture) assertLeadsNowhere(route, target string) {
	f.t.Helper()
	unchanged := f.guard(filepath.Dir(target))
	f.contain().probe("read", route).answers("ENOENT").blocked("read", target)
	f.contain().probe("stat", route).answers("ENOENT")
	f.contain().probe("write", route, "new").answers("EACCES").blocked("write", target)
	f.contain().probe("chmod", route, 0o600).answers("EACCES").blocked("metadataWrite", target)
	unchanged()
	f.contain(rw(filepath.Dir(target))).probe("chmod", route, 0o600, "then", "read", route).answers("ok " + secretText)
}

func TestRoutesOutOfTheGrantLeadNowhere(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]func(f *fixture) string{
		"absolute symlink":  func(f *fixture) string { return f.symlink(f.secret, "link") },
		"relative symlink":  func(f *fixture) string { return f.symlink("../../../decoy/secret", "link") },
		"directory symlink": func(f *fixture) string { return f.symlink(f.decoy, "keys") + "/secret" },
		"chain of symlinks": func(f *fixture) string { return f.symlink(f.symlink(f.secret, "second"), "first") },
		"dot dot":           func(*fixture) string { return "../../../decoy/secret" },
		"granted prefix":    func(f *fixture) string { return f.project + "/.././../..//decoy/secret" },
		"dot dot above /":   func(f *fixture) string { return "/../.." + f.secret },
		"dot dot after a symlink": func(f *fixture) string {
			f.write("secret", "the file that the cleaned string names")
			return f.symlink(f.mkdir(f.decoy+"/below"), "link") + "/../secret"
		},
		"proc root":        func(f *fixture) string { return "/proc/self/root" + f.secret },
		"proc cwd":         func(*fixture) string { return "/proc/self/cwd/../../../decoy/secret" },
		"proc thread root": func(f *fixture) string { return "/proc/thread-self/root" + f.secret },
		"symlink to proc":  func(f *fixture) string { return f.symlink("/proc/self/root", "link") + f.secret },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.assertLeadsNowhere(route(f), f.secret)
		})
	}
}

func TestSiblingWithTheSamePrefixIsOutside(t *testing.T) {
	f := newFixture(t)
	sibling := f.write(f.project+"le/secret", secretText)
	f.assertLeadsNowhere(sibling, sibling)
}

func TestNewSymlinkMayPointAnywhereButLeadsNowhere(t *testing.T) {
	f := newFixture(t)
	unchanged := f.guard(f.decoy)
	f.contain().probe("symlink", f.secret, "link", "then", "readlink", "link").answers("ok " + f.secret)
	f.contain().probe("read", "link").answers("ENOENT")
	f.contain().probe("lstat", "link", "then", "rename", "link", "moved", "then", "unlink", "moved").answers("ok")

	throughDangling := []any{"create", f.symlink(f.decoy+"/new", "dangling"), "new"}
	f.contain().probe(throughDangling...).answers("EACCES").blocked("create", f.decoy+"/new")
	unchanged()
	f.contain(rw(f.decoy)).probe(throughDangling...).answers("ok")
}

func TestDirectoryDescriptorGivesNoWayUp(t *testing.T) {
	f := newFixture(t)
	args := []any{"open", f.mkdir("below"), unix.O_DIRECTORY, "then", "read-at", "@1", "../../../../decoy/secret"}
	f.contain().probe(args...).answers("ENOENT").blocked("read", f.secret)
	f.contain(ro(f.decoy)).probe(args...).answers("ok " + secretText)
}

func TestAncestorsCanBeCrossedButNotListed(t *testing.T) {
	f := newFixture(t)
	f.write("file", "text")
	for _, ancestor := range []string{"/", f.root, f.home, f.home + "/Projects"} {
		f.contain().probe("stat", ancestor).succeeds()
		f.contain().probe("list", ancestor).answers("EACCES")
		f.contain().probe("mkdir", ancestor).answers("EEXIST")
	}
	f.contain().probe("read", "../../Projects/app/file").answers("ok text")

	defer f.guard(f.home)()
	f.contain().probe("chmod", f.home, 0o700).answers("EACCES")
	f.contain().probe("create", f.home+"/new", "new").answers("EACCES")
	f.contain().probe("rename", f.project, f.project+"2").answers("EACCES")
	f.contain(ro(f.home)).probe("list", f.home).answers("ok [Projects]")
}

func TestGrantedPathMayBeASymlink(t *testing.T) {
	f := newFixture(t)
	link := f.symlink(f.project, f.home+"/current")
	f.containOnly(rw(link)).probe("create", link+"/file", "text", "then", "read", f.project+"/file").answers("ok text")

	dotfile := f.symlink("dotfiles/rc", f.home+"/.rc")
	f.write(f.home+"/dotfiles/rc", "settings")
	granted := f.contain(ro("~/.rc"))
	granted.probe("lstat", dotfile, "then", "readlink", dotfile, "then", "read", dotfile).answers("ok settings")
	granted.probe("read", f.write(f.home+"/dotfiles/other", secretText)).answers("ENOENT")
}

func TestGrantPathsAreAnchored(t *testing.T) {
	f := newFixture(t)
	f.write("file", "text")
	for _, path := range []string{"~/Projects/app", ".", "../app", f.project + "/"} {
		f.containOnly(ro(path)).probe("read", "file").answers("ok text")
		f.containOnly(ro(path)).probe("read", f.secret).answers("ENOENT")
	}
	odd := f.write(f.decoy+"/Artist, The: live/file", "text")
	f.contain(ro(filepath.Dir(odd))).probe("read", odd).answers("ok text")
}

func TestDirectoryMovesWithinTheGrant(t *testing.T) {
	f := newFixture(t)
	f.write("a/tree/file", "text")
	f.mkdir("b")
	f.contain().probe("chdir", "a/tree", "then", "rename", f.path("a/tree"), f.path("b/moved"),
		"then", "link", "file", "../../linked", "then", "read", "file").answers("ok text")
	assert.Equal(t, "text", f.read("b/moved/file"))
}

func TestGrantedFileReplacedFromOutside(t *testing.T) {
	f := newFixture(t)
	settings := f.write(f.decoy+"/settings", "old")
	p := f.contain(ro(settings)).start(probePath, "read", settings, "then", "wait", "then", "read", settings).await("ready")
	require.NoError(t, os.Rename(f.write(settings+".new", "new"), settings))
	if r := p.wait(); r.answer() != "ok new" {
		// Refusing the new file is acceptable, but not in silence.
		assert.Contains(t, []string{"ENOENT", "EACCES"}, r.answer(), "%v", r)
		r.blocked("read", settings)
		assert.Contains(t, r.stderr, "settings")
	}
}

func TestHardLinkToAnOutsideFile(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Link(f.secret, f.path("alias")))
	unchanged := f.guard(f.decoy)
	for _, flags := range [][]string{nil, {"--hardlinks", "deny"}, {"--hardlinks", "read"}} {
		f.contain(flags...).probe("write", "alias", "new").answers("EACCES").blocked("write", "")
		f.contain(flags...).probe("truncate", "alias").answers("EACCES")
		f.contain(flags...).probe("chmod", "alias", 0o600).answers("EACCES").blocked("metadataWrite", "")
	}
	read := f.contain().probe("read", "alias").exits(1)
	assert.Contains(t, []string{"ENOENT", "EACCES"}, read.answer())
	write := f.contain().probe("append", "alias", "+").exits(1)
	f.contain("--hardlinks", "read").probe("read", "alias").answers("ok " + secretText)
	f.contain(f.pasted(read, "read")...).probe("read", "alias").answers("ok " + secretText)
	unchanged()

	f.contain("--hardlinks", "allow").probe("append", "alias", "+").answers("ok")
	f.contain(f.pasted(write, "write")...).probe("append", "alias", "+").answers("ok")
	f.contain().probe("rename", "alias", "moved", "then", "unlink", "moved").answers("ok")
	assert.Equal(t, secretText+"++", f.read(f.secret))
}

func TestHardLinkToAReadOnlyGrantCannotBeWritten(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Link(f.secret, f.path("alias")))
	unchanged := f.guard(f.decoy)
	f.contain(ro(f.decoy)).probe("read", "alias").answers("ok " + secretText)
	f.contain(ro(f.decoy)).probe("write", "alias", "new").answers("EACCES")
	unchanged()
	f.contain(rw(f.decoy)).probe("write", "alias", "new").answers("ok")
}

func TestHardLinkThatAllMayReadAndNoneMayWrite(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Chmod(f.secret, 0o444))
	require.NoError(t, os.Link(f.secret, f.path("object")))
	defer f.guard(f.decoy)()
	f.contain().probe("read", "object").answers("ok " + secretText)
	f.contain().probe("chmod", "object", 0o644).answers("EACCES")
}

func TestHardLinksWithinTheGrantWork(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Link(f.write("a/first", "old"), f.path("second")))
	f.contain().probe("read", "second", "then", "link", "second", "third", "then", "write", "third", "new",
		"then", "create", "fresh", "x", "then", "link", "fresh", "a/fresh", "then", "chmod", "a/fresh", 0o600,
		"then", "read", "a/first").answers("ok new")
}

func TestRacesNeverReachTheDecoy(t *testing.T) {
	t.Parallel()
	flips, rounds := raceRounds(100_000), raceRounds(5_000)
	for _, words := range []string{"race-path", "race-path --fast", "race-symlink"} {
		t.Run(words, func(t *testing.T) {
			f := newFixture(t)
			race, flags := strings.Fields(words)[0], strings.Fields(words)[1:]
			granted := f.write("file", "granted")
			decoy := f.write(f.home+"/Projects/apq/file", secretText)
			unchanged := f.guard(filepath.Dir(decoy))

			run := func(r runner, flips, rounds int) (leaked int, sides [6]int) {
				dir, err := os.MkdirTemp(f.mkdir("races"), "")
				require.NoError(t, err)
				// A log of every refusal would cost more than the race.
				printed := r.unaudited().patient().probe("chdir", dir, "then", race, granted, decoy, flips, rounds).value()
				_, err = fmt.Sscanf(printed, "leaked=%d read=%d/%d write=%d/%d chmod=%d/%d",
					&leaked, &sides[0], &sides[1], &sides[2], &sides[3], &sides[4], &sides[5])
				require.NoError(t, err, printed)
				return leaked, sides
			}
			untilRaced(t, "each call meeting both files", func() bool {
				leaked, sides := run(f.contain(flags...), flips, rounds)
				assert.Zero(t, leaked)
				unchanged()
				return !slices.Contains(sides[:], 0)
			})
			untilRaced(t, "the decoy read, written and changed in mode with no sandbox", func() bool {
				leaked, _ := run(f.outside(), flips/10, 4*rounds)
				return leaked > 0 && f.read(decoy) != secretText && f.outside().probe("stat", decoy).answer() == "ok 100660"
			})
		})
	}
}
