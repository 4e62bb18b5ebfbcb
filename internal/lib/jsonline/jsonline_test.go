package jsonline

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyControlsThatJSONLetsThroughAreEscaped(t *testing.T) {
	assert.Equal(t, `"é~"`, string(EscapeControls([]byte(`"é~"`))))
	assert.Equal(t, `"é\u007f\u009b~"`, string(EscapeControls([]byte("\"é\u007f\u009b~\""))))
}
