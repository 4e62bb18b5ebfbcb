package option

import (
	"encoding/json"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyANameHasTwoWordings(t *testing.T) {
	m := Sprintf("%s is lacking; add %s go", "mkdir -p out", Profile)
	assert.Equal(t, Message{"mkdir -p out is lacking; add -p go", "mkdir -p out is lacking; add the profile go"}, m)
}

func TestWordingsSurviveWrapping(t *testing.T) {
	err := fmt.Errorf("%s: %w; sorry", "use --fast", Errorf("use %s", Fast))
	assert.Equal(t, Message{"use --fast: use --fast; sorry", "use --fast: use ModeFast; sorry"}, Of(err))
	assert.Equal(t, "no: use --fast: use ModeFast; sorry", Sprintf("no: %v", err).WithFields)
	assert.Equal(t, Message{"EOF", "EOF"}, Of(io.EOF))
}

func TestWordingsSurviveJSON(t *testing.T) {
	sent := Sprintf("%s needs %s", "/not/utf8/\xff", Hide)
	data, err := json.Marshal(sent)
	require.NoError(t, err)
	var received Message
	require.NoError(t, json.Unmarshal(data, &received))
	assert.Equal(t, sent, received)
}
