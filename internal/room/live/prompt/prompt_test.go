package prompt

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/internal/core/terminal"
)

type fakePrompter struct {
	isWaiting bool
	prompts   int
}

func (*fakePrompter) OnQuestion(func(string)) {}
func (p *fakePrompter) IsWaiting() bool       { return p.isWaiting }
func (p *fakePrompter) Prompt(*Dialog)        { p.prompts++ }

func TestOnlyATypedHotkeyOpensAPromptForAWaitingQuestion(t *testing.T) {
	p := &fakePrompter{}
	d := New(p)
	d.Attach(&terminal.Console{Keyboard: -1, Screen: -1, Master: -1, Stop: -1, Output: new(sync.Mutex)}, true)
	assert.False(t, d.TakeInput([]byte("\x1d")), "no question waits")

	p.isWaiting = true
	for _, typed := range []string{"a", "a\x1d", pasteStart, "\x1d", pasteEnd} {
		assert.False(t, d.TakeInput([]byte(typed)), "%q", typed)
	}
	for _, typed := range hotkeys {
		assert.True(t, d.TakeInput([]byte(typed)), "%q", typed)
	}
	assert.Equal(t, len(hotkeys), p.prompts)
}

func TestModesAreFollowedAcrossWrites(t *testing.T) {
	d := New(nil)
	for _, b := range []byte("\x1b[?1049h\x1b[?25l\x1b[?2004h text \x1b[?2004l") {
		d.WatchOutput([]byte{b})
	}
	d.modes.tail = nil
	assert.Equal(t, screenModes{isAlternate: true}, d.modes)
}
