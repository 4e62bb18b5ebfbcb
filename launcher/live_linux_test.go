package launcher_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
)

func TestAllowWidensARunningCommand(t *testing.T) {
	file := decoy(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	cmd := shell(t.Context(), "read -r go; "+printFile(file))
	cmd.Stdin = reader
	g := grant.MustParse("fs:ro:" + file)
	require.Error(t, cmd.Allow(g))
	var out strings.Builder
	cmd.Stdout = &out
	require.NoError(t, cmd.Start())
	require.ErrorContains(t, cmd.Allow(grant.MustParse("pty:on")), "cannot add pty:on")
	require.ErrorContains(t, cmd.Revoke(g), "not among the additions")
	require.NoError(t, cmd.Allow(g))
	writer.Close()
	require.NoError(t, cmd.Wait())
	assert.Equal(t, "secret\n", out.String())
	isChange := func(r esauth.Record) bool { return r.Type == esauth.ChangeRecord }
	assert.True(t, slices.ContainsFunc(cmd.Records(), isChange))
	assert.ErrorIs(t, cmd.Allow(g), os.ErrProcessDone)
}

func TestOnAskDecides(t *testing.T) {
	wanted, refused, ignored := decoy(t), decoy(t), decoy(t)
	cmd := shell(t.Context(), printFile(refused)+"; "+printFile(refused)+"; "+printFile(wanted)+"; "+printFile(wanted))
	var questions atomic.Int32
	cmd.Ask, cmd.OnAsk = time.Hour, func(_ context.Context, r esauth.Record) bool {
		questions.Add(1)
		return r.Observation.Resource.CanonicalPath.Value == wanted
	}
	assert.Equal(t, "secret\nsecret\n", output(t, cmd))
	assert.EqualValues(t, 2, questions.Load())

	cmd = shell(t.Context(), printFile(ignored)+"; true")
	cmd.Ask, cmd.OnAsk = 50*time.Millisecond, func(ctx context.Context, _ esauth.Record) bool {
		<-ctx.Done()
		return true
	}
	assert.Empty(t, output(t, cmd))
}

func BenchmarkAllow(b *testing.B) {
	g := grant.MustParse("fs:rw:" + b.TempDir())
	cmd := shell(b.Context(), "exec sleep 600", "exec:full")
	require.NoError(b, cmd.LoadGuardProfile())
	require.NoError(b, cmd.Start())
	for b.Loop() {
		require.NoError(b, cmd.Allow(g))
		require.NoError(b, cmd.Revoke(g))
	}
}
