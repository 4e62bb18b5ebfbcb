package view

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (f *fixture) makePlaceholders(t *testing.T) *placeholders {
	p := new(placeholders)
	p.lock(f.private)
	for _, m := range f.layout {
		require.NoError(t, p.make(f.layout, m))
	}
	return p
}

func TestLastSessionRemovesThePlaceholders(t *testing.T) {
	f := newFixture(t)
	contents := f.root + "/state/home"
	require.NoError(t, os.WriteFile(contents+"/empty", nil, 0o600))
	first, second := f.makePlaceholders(t), f.makePlaceholders(t)

	first.release(f.layout, f.root+"/home/tools")
	first.remove()
	assert.DirExists(t, contents+"/tools")
	assert.FileExists(t, contents+"/settings")

	second.remove()
	assert.NoDirExists(t, contents+"/tools")
	assert.NoFileExists(t, contents+"/settings")
	assert.FileExists(t, contents+"/empty", "the session's own file is no placeholder")
}

func TestPlaceholderIsNotMadeThroughASymlink(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Symlink(f.root+"/other", f.root+"/state/home/link"))
	p := f.makePlaceholders(t)
	defer p.remove()
	m := layout{}.add(bind, f.root+"/home/link/new", f.root+"/docs")
	require.ErrorContains(t, p.make(f.layout, m), "cannot enter the private")
	assert.NoDirExists(t, f.root+"/other/new")
}
