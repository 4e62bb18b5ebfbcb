package terminal

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A prompt is opened by the hotkey alone, and the command can neither write to the screen nor see the keys while it is open.

// Hotkey names the key.
const Hotkey = "Ctrl-]"

// hotkeys are its spellings. A program can have the terminal use either of the last two.
var hotkeys = []string{"\x1d", "\x1b[93;5u", "\x1b[27;5;93~"}

const (
	// A key counts only if nothing else is typed this long before and after it. Pasted text and a terminal's replies come in bursts.
	quiet = 80 * time.Millisecond

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	// plainText ends any sequence that the command left open, and undoes what could disguise the prompt.
	plainText = "\x18\x1b\\\x1b[?2026l\x0f\x1b(B\x1b[0m"
)

// Prompter has questions for the user.
type Prompter interface {
	// OnQuestion sets what is called for each new question.
	OnQuestion(announce func(notice string))
	IsWaiting() bool
	Prompt(*Dialog)
}

func (r *Relay) attachPrompter(p Prompter) {
	if r.master == nil {
		// No program is drawing the screen, so a line does no harm.
		bell := ""
		if r.user != nil {
			bell = "\a"
		}
		p.OnQuestion(func(notice string) { fmt.Fprintln(Stderr, bell+notice) })
		return
	}
	screen := r.outputs[0]
	r.prompter, screen.modes = p, &screenModes{showsCursor: true}
	p.OnQuestion(func(string) {
		screen.mu.Lock()
		defer screen.mu.Unlock()
		_ = writeAll(screen.to, []byte("\a"), r.stop[0])
	})
}

// opensPrompt takes each piece of input. The hotkey goes to the command as any other, unless a question waits.
func (r *Relay) opensPrompt(typed []byte) bool {
	return r.prompter != nil && !r.followPaste(typed) && slices.Contains(hotkeys, string(typed)) && r.prompter.IsWaiting()
}

// followPaste reports whether any of the input was part of a marked paste.
func (r *Relay) followPaste(typed []byte) bool {
	was := r.isInPaste
	start, end := bytes.LastIndex(typed, []byte(pasteStart)), bytes.LastIndex(typed, []byte(pasteEnd))
	if start != end {
		r.isInPaste = start > end
	}
	return was || start != end
}

func (r *Relay) prompt() {
	screen := r.outputs[0]
	screen.mu.Lock()
	modes, d := *screen.modes, &Dialog{relay: r}
	d.write(plainText + unless(modes.isAlternate, "\x1b[?1049h") + "\x1b[?2004h\x1b[?25h")
	r.prompter.Prompt(d)
	d.write("\x1b[2J\x1b[H" + unless(modes.isAlternate, "\x1b[?1049l") + unless(modes.marksPastes, "\x1b[?2004l") + unless(modes.showsCursor, "\x1b[?25l"))
	screen.mu.Unlock()
	if modes.isAlternate {
		r.repaint()
	}
}

func unless(condition bool, text string) string {
	if condition {
		return ""
	}
	return text
}

// repaint changes the pty's size and changes it back. Programs ignore a signal that comes with no change.
func (r *Relay) repaint() {
	const timeToNotice = 100 * time.Millisecond
	if size, err := unix.IoctlGetWinsize(r.user.fd, unix.TIOCGWINSZ); err == nil && size.Col > 1 {
		size.Col--
		_ = unix.IoctlSetWinsize(r.input, unix.TIOCSWINSZ, size)
		if _, stopped := await(none, 0, r.stop[0], int(timeToNotice.Milliseconds())); !stopped {
			r.Resize()
		}
	}
}

// Dialog is the user's terminal, while a prompt has it.
type Dialog struct{ relay *Relay }

func (d *Dialog) write(text string) {
	_ = writeAll(d.relay.outputs[0].to, []byte(text), d.relay.stop[0])
}

// Ask clears the screen, shows a text and returns the key that is then pressed, which is one of keys.
// It returns 0 if the user leaves, the command ends or isOpen stops holding. What was typed before is discarded.
func (d *Dialog) Ask(text, keys string, isOpen func() bool) byte {
	const interrupt, escape = 0x03, 0x1b
	if _, ok := d.burst(); !ok {
		return 0
	}
	d.write("\x1b[2J\x1b[H" + strings.ReplaceAll(text, "\n", "\r\n"))
	for isOpen() {
		switch typed, ok := d.burst(); {
		case !ok:
			return 0
		case len(typed) != 1:
		case typed[0] == interrupt, typed[0] == escape:
			return 0
		case strings.IndexByte(keys, typed[0]) >= 0:
			return typed[0]
		}
	}
	return 0
}

// burst reads until the input is quiet, and returns the start of it. A marked paste comes to nothing.
func (d *Dialog) burst() (typed []byte, ok bool) {
	r, buf, wasPasted := d.relay, make([]byte, 4096), false
	for {
		ready, stopped := await(r.user.fd, unix.POLLIN, r.stop[0], int(quiet.Milliseconds()))
		if stopped {
			return nil, false
		} else if !ready && wasPasted {
			return nil, true
		} else if !ready {
			return typed, true
		}
		n, _ := transfer(unix.Read, r.user.fd, buf)
		if n <= 0 {
			return nil, false
		}
		wasPasted = r.followPaste(buf[:n]) || wasPasted
		typed = append(typed[:min(len(typed), 2)], buf[:n]...)
	}
}

// screenModes are those that a prompt changes, as the command last set them.
type screenModes struct {
	isAlternate, marksPastes, showsCursor bool
	// tail is the end of the last output, in which a sequence may have begun.
	tail []byte
}

func (m *screenModes) follow(output []byte) {
	if m == nil {
		return
	}
	text := append(m.tail, output...)
	for number, mode := range map[string]*bool{"1049": &m.isAlternate, "2004": &m.marksPastes, "25": &m.showsCursor} {
		if set, reset := bytes.LastIndex(text, []byte("\x1b[?"+number+"h")), bytes.LastIndex(text, []byte("\x1b[?"+number+"l")); set != reset {
			*mode = set > reset
		}
	}
	m.tail = slices.Clone(text[max(0, len(text)-len("\x1b[?1049")):])
}
