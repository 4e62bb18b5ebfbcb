package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// In an unprivileged user's view, every other owner and group shows as nobody.
func TestToolsAsRootWorkOnOthersFilesInTheView(t *testing.T) {
	f := newRootFixture(t)
	f.need(hostHasView(), "the mount view")
	f.needTools("git", "ssh", "tar", "rsync")
	const other = stranger + 1
	require.NoError(t, os.Chown(f.write("theirs/file", "text"), other, other))
	require.NoError(t, os.Chown(f.write("theirs/mine", "text"), stranger, other))
	f.write(f.root+"/ssh/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n")
	settings := f.write(f.root+"/ssh/ssh_config.d/port.conf", "Port 2222\n")
	users := f.write(f.root+"/passwd", fmt.Sprintf("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\nuser:x:%d:%[1]d::%s:/bin/sh\n", stranger, f.home))
	c := f.inView(ro("/etc/ssh")).asStranger(mount(f.root+"/ssh", "/etc/ssh", "", unix.MS_BIND), mount(users, "/etc/passwd", "", unix.MS_BIND))
	require.NoError(t, os.Chown(settings, 0, 0))

	c.run("stat", "-c", "%u:%g", "theirs/file", "theirs/mine").answers(fmt.Sprint(stranger, ":65534"))
	c.probe("status", "CapEff").answers("ok 0000000000000000")
	assert.Contains(t, c.run("ssh", "-G", "host.test").succeeds().stdout, "\nport 2222\n")
	for copied, script := range map[string]string{
		"copied/file":          "cp -pR theirs copied",
		"synced/file":          "rsync -a theirs/ synced",
		"unpacked/theirs/file": "mkdir unpacked && tar -c theirs | tar -xp -C unpacked",
		"cloned/theirs/file":   gitIdentity + "git init -q && git add theirs && git commit -qm first && git diff --exit-code && git clone -q . cloned",
	} {
		c.sh("(" + script + ") 2>errors").succeeds()
		assert.Empty(t, f.read("errors"), script)
		info, err := os.Stat(f.path(copied))
		require.NoError(t, err)
		assert.Equal(t, "text", f.read(copied))
		assert.EqualValues(t, stranger, info.Sys().(*syscall.Stat_t).Uid)
	}
}
