package accept

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAcceptCopiesAPathOutOfAPrivateDirectory(t *testing.T) {
	p := newProject(t)
	config := p.Mkdir(p.Home + "/.config")
	p.session(`cd ~/.config; mkdir -p tool/deep both; echo s >tool/deep/settings; echo theirs >both/kept
		echo n >both/new; mkdir linked; echo x >linked/secret`)
	p.does("accept", config+"/tool/deep/settings")
	assert.Equal(t, "s\n", p.Read(config+"/tool/deep/settings"))
	p.does("undo")
	assert.NoDirExists(t, config+"/tool")

	p.Write(config+"/both/kept", "mine\n")
	assert.Contains(t, p.Subcommand("accept", config+"/both").Exits(1).Stderr, "both/kept was not copied")
	assert.Equal(t, "mine\nn\n", p.Read(config+"/both/kept")+p.Read(config+"/both/new"))

	defer p.ExpectUnchanged(p.Decoy)()
	p.Symlink(p.Decoy, config+"/linked")
	p.Subcommand("accept", config+"/linked").Exits(1)
	p.Subcommand("accept", config+"/linked/secret").Exits(1)
	assert.Contains(t, p.Subcommand("accept", config+"/absent").Stderr, "nothing is held")
}
