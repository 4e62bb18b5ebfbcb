package usersocket

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGroupsAreApart(t *testing.T) {
	stateDir, err := os.MkdirTemp("/tmp", "state") //nolint:usetesting // t.TempDir is too long for a socket on macOS
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(stateDir) })
	groups := map[string]Group{
		"live":      {StateDir: stateDir},
		"short":     {StateDir: stateDir, Name: "live"},
		"long":      {StateDir: stateDir, Name: strings.Repeat("/a name\n", 1000)},
		"elsewhere": {StateDir: stateDir + "/other", Name: "live"},
	}
	listeners := map[string]io.Closer{}
	for id, g := range groups {
		listeners[id], err = g.Listen(id, func(conn net.Conn) {
			_, _ = io.WriteString(conn, id)
			conn.Close()
		})
		require.NoError(t, err)
	}
	for id, g := range groups {
		ids, err := g.List()
		require.NoError(t, err)
		assert.Equal(t, []string{id}, ids)

		conn, err := g.Dial(id)
		require.NoError(t, err)
		greeting, err := io.ReadAll(conn)
		conn.Close()
		require.NoError(t, err)
		assert.Equal(t, id, string(greeting))

		require.NoError(t, listeners[id].Close())
		_, err = g.Dial(id)
		assert.Error(t, err)
	}
}
