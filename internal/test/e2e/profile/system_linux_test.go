package profile

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// overlaying mounts the fixture's own version of a system directory over the real directory.
func overlaying(f *Fixture, dir string) []any {
	return Call(unix.SYS_MOUNT, "str:none", "str:"+dir, "str:overlay", 0, "str:lowerdir="+f.Mkdir(f.Root+dir)+":"+dir)
}

func TestToolsAsRootPackagesLinksIntoEtcCanBeRead(t *testing.T) {
	f := NewRootFixture(t)
	for _, name := range []string{"conf/public", "conf/closed", "conf/settings.xml", "unlinked"} {
		f.Write(f.Root+"/etc/tool/"+name, name)
	}
	require.NoError(t, os.Chmod(f.Root+"/etc/tool/conf/closed", 0o600))
	f.Symlink("/etc/tool/conf", f.Root+"/usr/share/tool")
	f.Symlink("/etc", f.Root+"/usr/share/all")
	f.Symlink("/etc/tool/unlinked", "planted")
	on := func(r Runner) Runner { return r.Mounting(overlaying(f, "/etc"), overlaying(f, "/usr/share")) }

	c := on(f.Contain(ExecFull))
	c.Probe("read", "/usr/share/tool/public").Answers("ok conf/public")
	c.Sh(`cat "$(realpath -e /usr/share/tool/public)"`).Answers("conf/public")
	c.Probe("write", "/usr/share/tool/public", "changed").Answers("EACCES")
	for _, name := range []string{
		"/usr/share/tool/closed", "/usr/share/tool/settings.xml", "/usr/share/tool/../unlinked",
		"/usr/share/all/tool/unlinked", "planted",
	} {
		c.Probe("read", "/usr/share/tool/public", "then", "read", name).Answers("ENOENT")
		on(f.Contain(RO("/etc/tool"))).Probe("read", name).Succeeds()
	}
	on(f.Contain("--bare", RO("/usr"))).Probe("read", "/usr/share/tool/public").Answers("ENOENT")
}

func TestToolsAsRootUserOfADirectoryServiceHasAName(t *testing.T) {
	f := NewRootFixture(t)
	passwd := f.Write("passwd", "daemon:x:1:1::/:/bin/sh\n")
	getent := f.WriteProgram("getent", "#!/bin/sh\necho \"dana:a-hash:$2:0::/home/dana:/bin/sh\"\n")
	inDirectory := [][]any{
		Mount(passwd, "/etc/passwd", "", unix.MS_BIND), Mount(getent, "/usr/bin/getent", "", unix.MS_BIND),
	}
	f.Contain().Mounting(inDirectory...).Run("cat", "/etc/passwd").Answers("dana:x:0:0::/home/dana:/bin/sh")
	f.Contain().Mounting(inDirectory...).Run("whoami").Answers("dana")
	f.Contain("--bare").Mounting(inDirectory...).Probe("read", "/etc/passwd").Answers("ENOENT")
}

func TestAsRootOwnControlGroupsLimitsCanBeRead(t *testing.T) {
	f := NewRootFixture(t)
	f.Write("groups", "0::/work/job\n")
	for _, group := range []string{"work", "work/job", "work/other"} {
		f.Write("cgroup/"+group+"/memory.max", group)
	}
	// The process that mounts this becomes contain.
	c := f.Contain().Mounting([]any{"getpid"}, []any{"join", "str:/proc/", "@3", "/cgroup"},
		Call(unix.SYS_MOUNT, "str:"+f.Path("groups"), "@4", 0, unix.MS_BIND, 0),
		Mount(f.Path("cgroup"), "/sys/fs/cgroup", "", unix.MS_BIND))
	for group, want := range map[string]string{"work/job": "ok work/job", "work": "ok work", "work/other": "ENOENT"} {
		c.Probe("read", "/sys/fs/cgroup/"+group+"/memory.max").Answers(want)
	}
}

func TestToolsTerminalWithItsOwnDescriptionIsKnown(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("tic", "tput")
	source := f.Write("entry", "private-term|a test's,\n\tcolors#42,\n")
	for dir, variable := range map[string]string{f.Home + "/.terminfo": "UNUSED=", f.Decoy: "TERMINFO=" + f.Decoy} {
		f.Outside().Run("tic", "-o", f.Mkdir(dir), source).Succeeds()
		f.Contain().Env("TERM=private-term", variable).Run("tput", "colors").Prints("42\n")
	}
	f.Symlink(f.Secret, f.Home+"/.terminfo/o/other")
	f.Contain().Env("TERM=other").Probe("read", f.Secret).Answers("ENOENT")
}

func TestToolsZshHereDocumentsWork(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("zsh")
	assert.NotContains(t, f.Contain(ExecFull).Run("zsh", "-c", "cat <<END\ntext\nEND").Prints("text\n").Stderr,
		"/etc/zsh")
}

func TestToolsInstalledByLinksFromAStoreStart(t *testing.T) {
	f := NewFixture(t)
	prefix, store := f.Home+"/conda/envs/tools", f.Mkdir(f.Home+"/conda/pkgs")
	node := f.WriteProgram(prefix+"/bin/node", "#!/bin/sh\n. "+prefix+"/lib/main\n")
	for i, file := range []string{node, f.Write(prefix+"/lib/main", "echo started\n"), f.Write("linked", SecretText)} {
		require.NoError(t, os.Link(file, fmt.Sprint(store, "/", i)))
	}
	f.Contain(WithProfile("claude")).Env(pathWith(prefix + "/bin")).Sh("node; cat linked").Prints("started\n")
	f.Contain(ExecFull, RO(prefix)).Env(pathWith(prefix + "/bin")).Sh("node").Prints("")
}

func TestToolsGoProfileRunsInstalledTools(t *testing.T) {
	f := NewFixture(t)
	f.WriteProgram(f.Home+"/go/bin/lint", "#!/bin/sh\necho linted\n")
	f.Contain(WithProfile("go")).Env(pathWith(f.Home + "/go/bin")).Sh("lint").Prints("linted\n")
}

func TestToolsJobsInAShell(t *testing.T) {
	t.Parallel()
	for shell, startup := range map[string]string{"bash": ".bashrc", "zsh": ".zshrc"} {
		t.Run(shell, func(t *testing.T) {
			f := NewFixture(t)
			f.NeedTools(shell, "tmux", "vim")
			f.Write(f.Home+"/"+startup, "PS1='own prompt> '\n# key bindings\nalias edit=vim\n")
			f.Write(f.Home+"/.profile", "export API_TOKEN="+SecretText+"\n")
			c := f.ContainOnly("-P", WithProfile("shell")).Env("LANG=C.UTF-8", "SHELL=/bin/sh")
			s := c.OnScreen("tmux", "new-session", shell).Shows("(contained) own prompt>")
			s.Types("edit notes\r").Shows("[New]").Types("itext\x1b:wq\r").Until("the file", func() bool {
				text, _ := os.ReadFile(f.Path("notes"))
				return string(text) == "text\n"
			})
			s.Shows("(contained) own prompt>").Types("cat ~/.profile; exit\r")
			shown := s.Ends().Stdout + s.Shown.String()
			assert.NotContains(t, shown, SecretText)
			assert.True(t, strings.Contains(shown, ".profile is not read, since line 1 may set a secret"), shown)
		})
	}
}
