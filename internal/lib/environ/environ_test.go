package environ

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLastValueCounts(t *testing.T) {
	l := List{"A=1", "AB=2", "A=x=y", "EMPTY="}
	assert.Equal(t, "x=y", l.Get("A"))
	assert.Equal(t, List{"A=x=y", "AB=2", "EMPTY="}, l.Deduplicated())
	_, isSet := l.Lookup("EMPTY")
	assert.True(t, isSet)
	_, isSet = l.Lookup("B")
	assert.False(t, isSet)
}

func TestEditsLeaveTheOriginalAlone(t *testing.T) {
	l := append(make(List, 0, 8), "A=1", "AB=2", "A=3", "EMPTY=")
	assert.Equal(t, List{"AB=2", "EMPTY="}, l.Without("A"))
	assert.Equal(t, List{"AB=2", "EMPTY=", "A=4"}, l.With("A", "4"))
	assert.Equal(t, l, l.WithDefault("EMPTY", "5"))
	first, second := l.WithDefault("B", "6"), l.WithDefault("C", "7")
	assert.Equal(t, []string{"B=6", "C=7"}, []string{first[4], second[4]})
	assert.Equal(t, List{"A=1", "AB=2", "A=3", "EMPTY="}, l)
}
