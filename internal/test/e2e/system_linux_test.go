package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// overlaying lays the fixture's own version of a directory of the system over the real one.
func (f *fixture) overlaying(dir string) []any {
	return call(unix.SYS_MOUNT, "str:none", "str:"+dir, "str:overlay", 0, "str:lowerdir="+f.mkdir(f.root+dir)+":"+dir)
}

func TestToolsAsRootPackagesLinksIntoEtcCanBeRead(t *testing.T) {
	f := newRootFixture(t)
	for _, name := range []string{"conf/public", "conf/closed", "conf/settings.xml", "unlinked"} {
		f.write(f.root+"/etc/tool/"+name, name)
	}
	require.NoError(t, os.Chmod(f.root+"/etc/tool/conf/closed", 0o600))
	f.symlink("/etc/tool/conf", f.root+"/usr/share/tool")
	f.symlink("/etc", f.root+"/usr/share/all")
	f.symlink("/etc/tool/unlinked", "planted")
	on := func(r runner) runner { return r.mounting(f.overlaying("/etc"), f.overlaying("/usr/share")) }

	c := on(f.contain(execFull))
	c.probe("read", "/usr/share/tool/public").answers("ok conf/public")
	c.sh(`cat "$(realpath -e /usr/share/tool/public)"`).answers("conf/public")
	c.probe("write", "/usr/share/tool/public", "changed").answers("EACCES")
	for _, name := range []string{"/usr/share/tool/closed", "/usr/share/tool/settings.xml", "/usr/share/tool/../unlinked", "/usr/share/all/tool/unlinked", "planted"} {
		c.probe("read", "/usr/share/tool/public", "then", "read", name).answers("ENOENT")
		on(f.contain(ro("/etc/tool"))).probe("read", name).succeeds()
	}
	on(f.contain("--bare", ro("/usr"))).probe("read", "/usr/share/tool/public").answers("ENOENT")
}

func TestToolsAsRootUserOfADirectoryServiceHasAName(t *testing.T) {
	f := newRootFixture(t)
	passwd := f.write("passwd", "daemon:x:1:1::/:/bin/sh\n")
	getent := f.writeProgram("getent", "#!/bin/sh\necho \"dana:a-hash:$2:0::/home/dana:/bin/sh\"\n")
	inDirectory := [][]any{mount(passwd, "/etc/passwd", "", unix.MS_BIND), mount(getent, "/usr/bin/getent", "", unix.MS_BIND)}
	f.contain().mounting(inDirectory...).run("cat", "/etc/passwd").answers("dana:x:0:0::/home/dana:/bin/sh")
	f.contain().mounting(inDirectory...).run("whoami").answers("dana")
	f.contain("--bare").mounting(inDirectory...).probe("read", "/etc/passwd").answers("ENOENT")
}

func TestAsRootOwnControlGroupsLimitsCanBeRead(t *testing.T) {
	f := newRootFixture(t)
	f.write("groups", "0::/work/job\n")
	for _, group := range []string{"work", "work/job", "work/other"} {
		f.write("cgroup/"+group+"/memory.max", group)
	}
	// The process that mounts this becomes contain.
	c := f.contain().mounting([]any{"getpid"}, []any{"join", "str:/proc/", "@3", "/cgroup"},
		call(unix.SYS_MOUNT, "str:"+f.path("groups"), "@4", 0, unix.MS_BIND, 0), mount(f.path("cgroup"), "/sys/fs/cgroup", "", unix.MS_BIND))
	for group, want := range map[string]string{"work/job": "ok work/job", "work": "ok work", "work/other": "ENOENT"} {
		c.probe("read", "/sys/fs/cgroup/"+group+"/memory.max").answers(want)
	}
}

func TestToolsTerminalWithItsOwnDescriptionIsKnown(t *testing.T) {
	f := newFixture(t)
	f.needTools("tic", "tput")
	source := f.write("entry", "private-term|a test's,\n\tcolors#42,\n")
	for dir, variable := range map[string]string{f.home + "/.terminfo": "UNUSED=", f.decoy: "TERMINFO=" + f.decoy} {
		f.outside().run("tic", "-o", f.mkdir(dir), source).succeeds()
		f.contain().env("TERM=private-term", variable).run("tput", "colors").prints("42\n")
	}
	f.symlink(f.secret, f.home+"/.terminfo/o/other")
	f.contain().env("TERM=other").probe("read", f.secret).answers("ENOENT")
}

func TestToolsZshHereDocumentsWork(t *testing.T) {
	f := newFixture(t)
	f.needTools("zsh")
	assert.NotContains(t, f.contain(execFull).run("zsh", "-c", "cat <<END\ntext\nEND").prints("text\n").stderr, "/etc/zsh")
}

func TestToolsInstalledByLinksFromAStoreStart(t *testing.T) {
	f := newFixture(t)
	prefix, store := f.home+"/conda/envs/tools", f.mkdir(f.home+"/conda/pkgs")
	node := f.writeProgram(prefix+"/bin/node", "#!/bin/sh\n. "+prefix+"/lib/main\n")
	for i, file := range []string{node, f.write(prefix+"/lib/main", "echo started\n"), f.write("linked", secretText)} {
		require.NoError(t, os.Link(file, fmt.Sprint(store, "/", i)))
	}
	f.contain(withProfile("claude")).env(pathWith(prefix + "/bin")).sh("node; cat linked").prints("started\n")
	f.contain(execFull, ro(prefix)).env(pathWith(prefix + "/bin")).sh("node").prints("")
}

func TestToolsGoProfileRunsInstalledTools(t *testing.T) {
	f := newFixture(t)
	f.writeProgram(f.home+"/go/bin/lint", "#!/bin/sh\necho linted\n")
	f.contain(withProfile("go")).env(pathWith(f.home + "/go/bin")).sh("lint").prints("linted\n")
}

func TestToolsJobsInAShell(t *testing.T) {
	t.Parallel()
	for shell, startup := range map[string]string{"bash": ".bashrc", "zsh": ".zshrc"} {
		t.Run(shell, func(t *testing.T) {
			f := newFixture(t)
			f.needTools(shell, "tmux", "vim")
			f.write(f.home+"/"+startup, "PS1='own prompt> '\n# key bindings\nalias edit=vim\n")
			f.write(f.home+"/.profile", "export API_TOKEN="+secretText+"\n")
			c := f.containOnly("-P", withProfile("shell")).env("LANG=C.UTF-8", "SHELL=/bin/sh")
			s := c.onScreen("tmux", "new-session", shell).shows("(contained) own prompt>")
			s.types("edit notes\r").shows("[New]").types("itext\x1b:wq\r").until("the file", func() bool {
				text, _ := os.ReadFile(f.path("notes"))
				return string(text) == "text\n"
			})
			s.shows("(contained) own prompt>").types("cat ~/.profile; exit\r")
			shown := s.ends().stdout + s.shown.String()
			assert.NotContains(t, shown, secretText)
			assert.True(t, strings.Contains(shown, ".profile is not read, since line 1 may set a secret"), shown)
		})
	}
}
