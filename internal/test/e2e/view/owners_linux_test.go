package view

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// In an unprivileged user's view, every other owner and group shows as nobody.
func TestToolsAsRootWorkOnOthersFilesInTheView(t *testing.T) {
	f := NewRootFixture(t)
	f.Need(HostHasView(), "the mount view")
	f.NeedTools("git", "ssh", "tar", "rsync")
	const other = UnknownUser + 1
	require.NoError(t, os.Chown(f.Write("theirs/file", "text"), other, other))
	require.NoError(t, os.Chown(f.Write("theirs/mine", "text"), UnknownUser, other))
	f.Write(f.Root+"/ssh/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n")
	settings := f.Write(f.Root+"/ssh/ssh_config.d/port.conf", "Port 2222\n")
	users := f.Write(f.Root+"/passwd", fmt.Sprintf("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"+
		"user:x:%d:%[1]d::%s:/bin/sh\n", UnknownUser, f.Home))
	c := f.InView(RO("/etc/ssh")).AsUnknownUser(Mount(f.Root+"/ssh", "/etc/ssh", "", unix.MS_BIND),
		Mount(users, "/etc/passwd", "", unix.MS_BIND))
	require.NoError(t, os.Chown(settings, 0, 0))

	c.Run("stat", "-c", "%u:%g", "theirs/file", "theirs/mine").Answers(fmt.Sprint(UnknownUser, ":65534"))
	c.Probe("status", "CapEff").Answers("ok 0000000000000000")
	assert.Contains(t, c.Run("ssh", "-G", "host.test").Succeeds().Stdout, "\nport 2222\n")
	for copied, script := range map[string]string{
		"copied/file":          "cp -pR theirs copied",
		"synced/file":          "rsync -a theirs/ synced",
		"unpacked/theirs/file": "mkdir unpacked && tar -c theirs | tar -xp -C unpacked",
		"cloned/theirs/file": GitIdentity +
			"git init -q && git add theirs && git commit -qm first && git diff --exit-code && git clone -q . cloned",
	} {
		c.Sh("(" + script + ") 2>errors").Succeeds()
		assert.Empty(t, f.Read("errors"), script)
		info, err := os.Stat(f.Path(copied))
		require.NoError(t, err)
		assert.Equal(t, "text", f.Read(copied))
		assert.EqualValues(t, UnknownUser, info.Sys().(*syscall.Stat_t).Uid)
	}
}
