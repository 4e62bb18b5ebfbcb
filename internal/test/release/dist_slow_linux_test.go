//go:build slow

package release

import (
	"debug/elf"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// It builds for four platforms.
func TestDistributedFilesRunTheMainJob(t *testing.T) {
	t.Parallel()
	needTools(t, "make", "cc", "git", "tar", "gzip", "dpkg-deb")
	dist := t.TempDir()
	output(t, checkout, nil, "make", "dist", "VERSION=1.2.3", "DIST="+dist, "BINARY="+t.TempDir()+"/contain")
	assert.Equal(t, 6, strings.Count(output(t, dist, nil, "sha256sum", "-c", "SHA256SUMS"), ": OK"))

	name := "contain_1.2.3_linux_" + runtime.GOARCH
	output(t, dist, nil, "tar", "-xzf", name+".tar.gz")
	runsMainJob(t, dist+"/"+name+"/bin")
	assert.Contains(t, output(t, dist, nil, dist+"/"+name+"/bin/contain", "--version"), "contain 1.2.3")
	binary, err := elf.Open(dist + "/" + name + "/bin/contain")
	require.NoError(t, err)
	defer binary.Close()
	assert.Nil(t, binary.Section(".interp"), "the binary must be static")

	output(t, dist, nil, "dpkg-deb", "-x", "contain_1.2.3_"+runtime.GOARCH+".deb", "deb")
	runsMainJob(t, dist+"/deb/usr/bin")
	assert.FileExists(t, dist+"/deb/usr/share/man/man1/contain.1.gz")

	// The AppArmor profile is shipped where AppArmor does not look.
	assert.FileExists(t, dist+"/deb"+shippedProfile)
	assert.NoDirExists(t, dist+"/deb/etc")
	output(t, dist, nil, "dpkg-deb", "-e", "contain_1.2.3_"+runtime.GOARCH+".deb", "control")
	assert.Equal(t, "control\npreinst\nprerm\n", output(t, dist, nil, "ls", "control"))
}
