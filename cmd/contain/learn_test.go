package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProfileThatCannotBeComposedLeavesTheFileAlone(t *testing.T) {
	name, failure := filepath.Join(t.TempDir(), "p.toml"), errors.New("cannot encode")
	require.NoError(t, os.WriteFile(name, []byte("earlier"), 0o600))
	err := saveProfile(name, true, func() (string, []string, error) { return "half", nil, failure })
	assert.ErrorIs(t, err, failure)
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	assert.Equal(t, "earlier", string(text))
}
