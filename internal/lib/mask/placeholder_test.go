package mask

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPlaceholderHasTheShapeAndNothingOfTheValue(t *testing.T) {
	const value = "sk-ant-api03-Zq8x7Lw0Vn3Rt5Yb9Kc2Md4Pf6Hg1Js"
	for real, shape := range map[string]string{
		value:                                   `^sk-ant-api03-placeholder\w+$`,
		"ghp_0123456789abcdefXYZ0123456789abcd": `^ghp_[[:alnum:]]+$`,
		"123e4567-e89b-12d3-a456-426614174000":  `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`,
		"eyJhbGciOi.eyJzdWIiOi.c2lnbmF0dXJl":    `^eyJ\w{7}\.\w{10}\.\w{12}$`,
		"correct-horse-battery":                 `^[[:alnum:]]+$`,
	} {
		got := Placeholder("KEY", real)
		assert.Regexp(t, shape, got)
		assert.Len(t, got, len(real))
		assert.NotEqual(t, got, Placeholder("OTHER", real))
	}
	assert.Equal(t, Placeholder("KEY", value), Placeholder("KEY", strings.Replace(value, "Zq8x", "aB-_", 1)))
}
