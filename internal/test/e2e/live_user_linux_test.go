package e2e

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests show that only the user can widen a session.

// controlSocket returns the address of the one live session.
func (f *fixture) controlSocket() string {
	id := f.sessions()[0].Session
	for word := range strings.FieldsSeq(f.read("/proc/net/unix")) {
		if strings.HasPrefix(word, "@contain/") && strings.HasSuffix(word, id) {
			return word
		}
	}
	require.FailNow(f.t, "the session has no socket")
	return ""
}

func widening(spec string) string {
	return fmt.Sprintf(`{"v":1,"Change":{"Specs":["%s"]}}`, base64.StdEncoding.EncodeToString([]byte(spec)))
}

func TestContainedProcessCannotReachTheControlChannel(t *testing.T) {
	f := newFixture(t)
	own := f.parent(live).drive()
	socket := f.controlSocket()
	assert.Equal(t, "EACCES", own.does("$P dial-unix %s", socket))
	assert.Contains(t, own.does("$C allow fs:ro:%s", f.decoy), "only the user")
	assert.Contains(t, own.does("$C -q -- $P dial-unix %s", socket), "EACCES")
	// A launcher's connection takes no change either.
	own.does(`$P nest-connect then nest-send @1 '%s' then nest-reply @1`, strings.Replace(widening("fs:ro:"+f.decoy), `"v"`, `"Version"`, 1))

	for _, mode := range [][]string{nil, {"--fast"}, {"--kernel-only"}, {loopback}} {
		everything := f.containOnly(append([]string{rw("/"), execFull, mayConnect("*"), mayListen("*")}, mode...)...)
		everything.probe("dial-unix", socket).exits(1)
		for _, args := range [][]string{{"allow", "fs:ro:" + f.decoy}, {"sessions"}, {"log"}, {"revoke", "exec:full"}} {
			assert.Contains(t, everything.run(append([]string{containPath}, args...)...).exits(125).stderr, "only the user")
		}
	}
	assert.Empty(t, f.sessions()[0].Additions)
	assert.Equal(t, "ENOENT", own.does("$P read %s", f.secret))

	conn, err := net.Dial("unix", socket)
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprintln(conn, widening("fs:ro:"+f.decoy))
	_, err = bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "ok "+secretText, own.does("$P read %s", f.secret), "the control")
}

func TestAsRootAnotherUserCannotWiden(t *testing.T) {
	f := newFixture(t)
	f.need(os.Getuid() == 0, "root")
	d := f.parent(live).drive()
	send := func(steps ...any) {
		f.outside().probe(append(steps, "send-line", f.controlSocket(), widening("fs:ro:"+f.decoy))...)
	}
	send("become", 65534, "then")
	assert.Equal(t, "ENOENT", d.does("$P read %s", f.secret))
	send()
	assert.Equal(t, "ok "+secretText, d.does("$P read %s", f.secret), "the control")
}

func TestNoSessionReachesTheSavedSettings(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"everything": {rw("/")}, "fast": {rw("/"), "--fast"}, "unguarded": {rw("/"), guardProfile, "--unguard=/", "--unguard=~/.config/contain"},
		"the home": {"--grant=fs:rw:~"}, "the file's directory": {"--grant=fs:rw:~/.config/contain/projects"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			config, file := f.home+"/.config", f.write(f.additionsFile(), "version = 1\n")
			unchanged := f.guard(config)
			r := f.contain(flags...)
			for _, attempt := range [][]any{
				{"append", file, "x"}, {"unlink", file}, {"link", file, "alias"}, {"create", config + "/contain/projects/new.toml", "x"},
				{"mkdir", config + "/contain/profiles"}, {"rename", config, f.home + "/moved"}, {"rename", config + "/contain", "moved"},
			} {
				r.probe(attempt...).answers("EACCES")
			}
			if name != "fast" {
				assert.NotContains(t, r.probe("read", file).answers("ENOENT").stderr, "to allow")
			}
			f.contain(append(flags, execFull)...).run(containPath, "allow", "--save", "exec:full").exits(125)
			unchanged()
			r.probe("create", "own", "text").succeeds()
		})
	}
}

func TestNoSessionPlantsTheSavedSettings(t *testing.T) {
	f := newFixture(t)
	f.write("prepared/contain/projects/x.toml", "")
	r := f.contain(rw("/"))
	r.probe("rename", "prepared", f.home+"/.config").answers("EACCES")
	r.probe("symlink", f.path("prepared"), f.home+"/.config").answers("EACCES")
	r.probe("mkdir", f.home+"/.config", "then", "mkdir", f.home+"/.config/other", "then", "mkdir", f.home+"/.config/contain").prints("ok\nok\nEACCES\n")
	r.env("XDG_CONFIG_HOME="+f.decoy).probe("mkdir", f.home+"/.config/contain").answers("EACCES")
	assert.Contains(t, f.contain(rw("/"), "--kernel-only").run("true").stderr, "can change "+f.home+"/.config/contain")
}

// Keeping the settings has the supervisor make each change, which must not show.
func TestGrantOfTheHomeStillReachesDeepPaths(t *testing.T) {
	f := newFixture(t)
	var steps []any
	for name := strings.Repeat("a", 200); len(steps) < 25*14; {
		steps = append(steps, "mkdir", name, "then", "chdir", name, "then", "create", "f", "text", "then", "rename", "f", "g", "then")
	}
	steps = append(steps, "read", "g")
	r := f.contain(guardProfile).probe(steps...)
	assert.Contains(t, r.answer(), "ENAMETOOLONG")
	assert.Contains(t, r.stderr, "4,096 bytes")

	f.contain(rw(f.home), execFull).sh("rm -r a*").succeeds()
	f.contain(rw(f.home)).probe(steps...).answers("ok text")
	f.contain(rw(f.home), execFull).sh("rm -r a*").succeeds()
	assert.Len(t, f.snapshot("."), 1)
}
