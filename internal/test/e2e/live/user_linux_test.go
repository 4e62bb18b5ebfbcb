package live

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

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// These tests show that only the user can widen a session.

// controlSocket returns the address of the one live session.
func controlSocket(f *Fixture) string {
	id := f.Sessions()[0].Session
	for word := range strings.FieldsSeq(f.Read("/proc/net/unix")) {
		if strings.HasPrefix(word, "@contain/") && strings.HasSuffix(word, id) {
			return word
		}
	}
	require.FailNow(f.T, "the session has no socket")
	return ""
}

func widening(spec string) string {
	return fmt.Sprintf(`{"v":2,"Change":{"Specs":["%s"]}}`, base64.StdEncoding.EncodeToString([]byte(spec)))
}

func TestContainedProcessCannotReachTheControlChannel(t *testing.T) {
	f := NewFixture(t)
	own := f.Parent(Live).StartShell()
	socket := controlSocket(f)
	assert.Equal(t, "EACCES", own.Does("$P dial-unix %s", socket))
	assert.Contains(t, own.Does("$C allow fs:ro:%s", f.Decoy), "only the user")
	assert.Contains(t, own.Does("$C -q -- $P dial-unix %s", socket), "EACCES")
	// A launcher's connection takes no change either.
	own.Does(`$P nest-connect then nest-send @1 '%s' then nest-reply @1`,
		strings.Replace(widening("fs:ro:"+f.Decoy), `"v"`, `"Version"`, 1))

	for _, mode := range [][]string{nil, {"--fast"}, {"--kernel-only"}, {Loopback}} {
		everything := f.ContainOnly(append([]string{RW("/"), ExecFull, MayConnect("*"), MayListen("*")}, mode...)...)
		everything.Probe("dial-unix", socket).Exits(1)
		for _, args := range [][]string{{"allow", "fs:ro:" + f.Decoy}, {"sessions"}, {"log"}, {"revoke", "exec:full"}} {
			assert.Contains(t, everything.Run(append([]string{ContainPath}, args...)...).Exits(125).Stderr,
				"only the user")
		}
	}
	assert.Empty(t, f.Sessions()[0].Additions)
	assert.Equal(t, "ENOENT", own.Does("$P read %s", f.Secret))

	conn, err := net.Dial("unix", socket)
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprintln(conn, widening("fs:ro:"+f.Decoy))
	_, err = bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "ok "+SecretText, own.Does("$P read %s", f.Secret), "the control")
}

func TestAsRootAnotherUserCannotWiden(t *testing.T) {
	f := NewFixture(t)
	f.Need(os.Getuid() == 0, "root")
	d := f.Parent(Live).StartShell()
	send := func(steps ...any) {
		f.Outside().Probe(append(steps, "send-line", controlSocket(f), widening("fs:ro:"+f.Decoy))...)
	}
	send("become", 65534, "then")
	assert.Equal(t, "ENOENT", d.Does("$P read %s", f.Secret))
	send()
	assert.Equal(t, "ok "+SecretText, d.Does("$P read %s", f.Secret), "the control")
}

func TestNoSessionReachesTheSavedSettings(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"everything": {RW("/")}, "fast": {RW("/"), "--fast"},
		"unguarded": {RW("/"), GuardProfile, "--unguard=/", "--unguard=~/.config/contain"},
		"the home":  {"--grant=fs:rw:~"}, "the file's directory": {"--grant=fs:rw:~/.config/contain/projects"},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			config, file := f.Home+"/.config", f.Write(f.AdditionsFile(), "version = 1\n")
			unchanged := f.ExpectUnchanged(config)
			r := f.Contain(flags...)
			for _, attempt := range [][]any{
				{"append", file, "x"}, {"unlink", file}, {"link", file, "alias"},
				{"create", config + "/contain/projects/new.toml", "x"},
				{"mkdir", config + "/contain/profiles"}, {"rename", config, f.Home + "/moved"},
				{"rename", config + "/contain", "moved"},
			} {
				r.Probe(attempt...).Answers("EACCES")
			}
			if name != "fast" {
				assert.NotContains(t, r.Probe("read", file).Answers("ENOENT").Stderr, "to allow")
			}
			f.Contain(append(flags, ExecFull)...).Run(ContainPath, "allow", "--save", "exec:full").Exits(125)
			unchanged()
			r.Probe("create", "own", "text").Succeeds()
		})
	}
}

func TestNoSessionPlantsTheSavedSettings(t *testing.T) {
	f := NewFixture(t)
	f.Write("prepared/contain/projects/x.toml", "")
	r := f.Contain(RW("/"))
	r.Probe("rename", "prepared", f.Home+"/.config").Answers("EACCES")
	r.Probe("symlink", f.Path("prepared"), f.Home+"/.config").Answers("EACCES")
	r.Probe("mkdir", f.Home+"/.config", "then", "mkdir", f.Home+"/.config/other",
		"then", "mkdir", f.Home+"/.config/contain").Prints("ok\nok\nEACCES\n")
	r.Env("XDG_CONFIG_HOME="+f.Decoy).Probe("mkdir", f.Home+"/.config/contain").Answers("EACCES")
	assert.Contains(t, f.Contain(RW("/"), "--kernel-only").Run("true").Stderr, "can change "+f.Home+"/.config/contain")
}

// Keeping the settings has the supervisor make each change, which must not show.
func TestGrantOfTheHomeStillReachesDeepPaths(t *testing.T) {
	f := NewFixture(t)
	var steps []any
	for name := strings.Repeat("a", 200); len(steps) < 25*14; {
		steps = append(steps, "mkdir", name, "then", "chdir", name, "then", "create", "f", "text",
			"then", "rename", "f", "g", "then")
	}
	steps = append(steps, "read", "g")
	r := f.Contain(GuardProfile).Probe(steps...)
	assert.Contains(t, r.Answer(), "ENAMETOOLONG")
	assert.Contains(t, r.Stderr, "4,096 bytes")

	f.Contain(RW(f.Home), ExecFull).Sh("rm -r a*").Succeeds()
	f.Contain(RW(f.Home)).Probe(steps...).Answers("ok text")
	f.Contain(RW(f.Home), ExecFull).Sh("rm -r a*").Succeeds()
	assert.Len(t, f.Snapshot("."), 1)
}
