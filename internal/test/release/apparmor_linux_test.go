package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	shippedProfile = "/usr/share/contain/apparmor-profile"
	profileLink    = "/etc/apparmor.d/contain"
	// loadedByDefault stands for the profile of release 938f445, which linked and loaded it.
	loadedByDefault = "profile contain /usr/bin/contain flags=(unconfined) {\n  userns,\n}\n"
)

// machine is a scratch root on which the profile is loaded. Its apparmor_parser only notes its arguments.
type machine struct {
	t    *testing.T
	root string
}

func newMachine(t *testing.T, installedProfile string) machine {
	m := machine{t, t.TempDir()}
	m.write(shippedProfile, installedProfile)
	m.write("/etc/apparmor.d/abi/4.0", "")
	m.write("/sys/kernel/security/apparmor/profiles", "contain (unconfined)\n")
	m.write("/calls", "")
	return m
}

func (m machine) write(name, text string) {
	require.NoError(m.t, os.MkdirAll(filepath.Dir(m.root+name), 0o755))
	require.NoError(m.t, os.WriteFile(m.root+name, []byte(text), 0o644))
}

func (m machine) link(target, name string) { require.NoError(m.t, os.Symlink(target, m.root+name)) }

func (m machine) has(name string) bool {
	_, err := os.Lstat(m.root + name)
	return err == nil
}

func packaged(t *testing.T, name string) string {
	text, err := os.ReadFile(checkout + "/packaging/debian/" + name)
	require.NoError(t, err)
	return string(text)
}

// run runs a maintainer script as if the scratch root were the running system's, and returns all calls of the parser so
// far.
func (m machine) run(script, action string, env ...string) string {
	const findsRoot = "\nroot=${DPKG_ROOT:-}\n"
	text := packaged(m.t, script)
	require.Contains(m.t, text, findsRoot)
	text = strings.Replace(text, findsRoot, "\nroot=$SCRATCH\napparmor_parser() { echo \"$*\" >>\"$root/calls\"; }\n",
		1)
	cmd := exec.Command("sh", "-c", text, script, action)
	cmd.Env = append(env, "PATH=/usr/bin:/bin", "SCRATCH="+m.root)
	said, err := cmd.CombinedOutput()
	require.NoError(m.t, err, "%s", said)
	calls, err := os.ReadFile(m.root + "/calls")
	require.NoError(m.t, err)
	return strings.ReplaceAll(string(calls), m.root, "")
}

const unloaded = "--remove " + shippedProfile + "\n"

func TestUpgradeUnloadsTheProfileThatThePackageLoaded(t *testing.T) {
	t.Parallel()
	m := newMachine(t, loadedByDefault)
	m.link(shippedProfile, profileLink)
	m.write("/var/cache/apparmor/kernel.0/contain", "")
	assert.Equal(t, unloaded, m.run("preinst", "upgrade"))
	assert.False(t, m.has(profileLink) || m.has("/var/cache/apparmor/kernel.0/contain"))

	assert.Equal(t, unloaded, newMachine(t, loadedByDefault).run("preinst", "upgrade"), "with the link removed by hand")

	image := newMachine(t, loadedByDefault)
	image.link(shippedProfile, profileLink)
	assert.Empty(t, image.run("preinst", "upgrade", "DPKG_ROOT="+image.root), "the running kernel is not an image's")
	assert.False(t, image.has(profileLink))
}

func TestUpgradeLeavesTheAdministratorsProfile(t *testing.T) {
	t.Parallel()
	for _, name := range []string{profileLink, "/etc/apparmor.d/usr.bin.contain"} {
		m := newMachine(t, loadedByDefault)
		m.write(name, loadedByDefault)
		m.run("preinst", "upgrade")
		assert.Empty(t, m.run("prerm", "remove"), name)
		assert.True(t, m.has(name), name)
	}

	// Once the package no longer makes the link, one that is there is a choice. It goes only with its target.
	m := newMachine(t, packaged(t, "apparmor-profile"))
	m.link(shippedProfile, profileLink)
	m.run("prerm", "upgrade")
	assert.Empty(t, m.run("preinst", "upgrade"))
	assert.True(t, m.has(profileLink))
	assert.Equal(t, unloaded, m.run("prerm", "remove"))
	assert.False(t, m.has(profileLink))
}

func TestInstallLoadsNoProfile(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(checkout + "/packaging/debian/p*")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	m := newMachine(t, packaged(t, "apparmor-profile"))
	for _, file := range files {
		for _, action := range []string{"install", "configure", "upgrade"} {
			assert.Empty(t, m.run(filepath.Base(file), action))
			assert.False(t, m.has(profileLink))
		}
	}
}
