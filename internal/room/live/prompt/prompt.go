// Package prompt asks the user a live session's questions on the terminal that the command runs on.
//
// Only the hotkey opens a prompt. While a prompt is open, the command can neither write to the screen nor see the keys.
package prompt

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/terminal"
)

// Hotkey names the key that opens a prompt.
const Hotkey = "Ctrl-]"

// hotkeys are the bytes that Hotkey sends. A program can have the terminal use either of the last two.
var hotkeys = []string{"\x1d", "\x1b[93;5u", "\x1b[27;5;93~"}

const (
	// A key counts only if nothing else is typed for this many milliseconds before and after it.
	// Pasted text and a terminal's replies come in bursts.
	quiet = 80

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	clearScreen          = "\x1b[2J\x1b[H"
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

// Dialog opens prompts, and is the user's terminal during a prompt. It implements terminal.Interceptor.
type Dialog struct {
	prompter  Prompter
	console   *terminal.Console
	modes     screenModes // guarded by console.Output
	isInPaste bool
}

// New returns a dialog that shows the prompter's questions.
func New(p Prompter) *Dialog { return &Dialog{prompter: p, modes: screenModes{showsCursor: true}} }

// Attach chooses how a new question is announced.
func (d *Dialog) Attach(console *terminal.Console, userHasTerminal bool) {
	const bell = "\a"
	d.console = console
	d.prompter.OnQuestion(func(notice string) {
		if console == nil {
			// No program is drawing the screen, so a line does no harm.
			fmt.Fprintln(terminal.Stderr, unless(!userHasTerminal, bell)+notice)
			return
		}
		console.Output.Lock()
		defer console.Output.Unlock()
		d.write(bell)
	})
}

// TakeInput opens a prompt for the hotkey if a question waits. Otherwise the hotkey goes to the command.
func (d *Dialog) TakeInput(typed []byte) bool {
	isPasted := d.followPaste(typed)
	if isPasted || !slices.Contains(hotkeys, string(typed)) || !d.prompter.IsWaiting() {
		return false
	}
	d.open()
	return true
}

// followPaste reports whether any of the input was part of a bracketed paste.
func (d *Dialog) followPaste(typed []byte) bool {
	was := d.isInPaste
	start, end := bytes.LastIndex(typed, []byte(pasteStart)), bytes.LastIndex(typed, []byte(pasteEnd))
	if start != end {
		d.isInPaste = start > end
	}
	return was || start != end
}

func (d *Dialog) open() {
	d.console.Output.Lock()
	modes := d.modes
	d.write(plainText + unless(modes.isAlternate, "\x1b[?1049h") + "\x1b[?2004h\x1b[?25h")
	d.prompter.Prompt(d)
	d.write(clearScreen + unless(modes.isAlternate, "\x1b[?1049l") +
		unless(modes.marksPastes, "\x1b[?2004l") + unless(modes.showsCursor, "\x1b[?25l"))
	d.console.Output.Unlock()
	if modes.isAlternate {
		d.repaint()
	}
}

func unless(condition bool, text string) string {
	if condition {
		return ""
	}
	return text
}

// repaint changes the pty's size and changes it back. Programs ignore a signal that comes with no change.
func (d *Dialog) repaint() {
	const timeToNotice = 100 // milliseconds
	resize := func(narrowerBy uint16) bool {
		size, err := unix.IoctlGetWinsize(d.console.Keyboard, unix.TIOCGWINSZ)
		if err != nil || size.Col <= narrowerBy {
			return false
		}
		size.Col -= narrowerBy
		return unix.IoctlSetWinsize(d.console.Master, unix.TIOCSWINSZ, size) == nil
	}
	if !resize(1) {
		return
	}
	if _, stopped := terminal.Await(terminal.None, 0, d.console.Stop, timeToNotice); !stopped {
		resize(0)
	}
}

// write writes to the screen. The caller must have locked the console's Output.
func (d *Dialog) write(text string) {
	_ = terminal.WriteAll(d.console.Screen, []byte(text), d.console.Stop)
}

// read reads what is typed within the quiet time, which may be nothing. It reports false once no more input can come.
func (d *Dialog) read(buf []byte) (n int, ok bool) {
	ready, stopped := terminal.Await(d.console.Keyboard, unix.POLLIN, d.console.Stop, quiet)
	if stopped || !ready {
		return 0, !stopped
	}
	n, _ = terminal.Transfer(unix.Read, d.console.Keyboard, buf)
	return max(n, 0), n > 0
}

// Ask clears the screen, shows a text and returns the key that is then pressed, which is one of keys.
// It returns 0 if the user leaves, the command ends or isOpen turns false. What was typed before is discarded.
func (d *Dialog) Ask(text, keys string, isOpen func() bool) byte {
	const interrupt, escape = 0x03, 0x1b
	if _, ok := d.burst(); !ok {
		return 0
	}
	d.write(clearScreen + strings.ReplaceAll(text, "\n", "\r\n"))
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

// burst reads until the input is quiet, and returns its first and last bytes. A bracketed paste is returned as empty.
func (d *Dialog) burst() (typed []byte, ok bool) {
	buf, wasPasted := make([]byte, 4096), false
	for {
		n, ok := d.read(buf)
		switch {
		case !ok, n == 0 && wasPasted:
			return nil, ok
		case n == 0:
			return typed, true
		}
		wasPasted = d.followPaste(buf[:n]) || wasPasted
		typed = append(typed[:min(len(typed), 2)], buf[:n]...)
	}
}

// screenModes are the modes that a prompt changes, as the command last set them.
type screenModes struct {
	isAlternate, marksPastes, showsCursor bool
	// tail is the end of the last output, in which a sequence may have begun.
	tail []byte
}

// WatchOutput follows the modes that the command sets, so that a prompt can restore them.
func (d *Dialog) WatchOutput(output []byte) {
	m := &d.modes
	text := append(m.tail, output...)
	modes := map[string]*bool{"1049": &m.isAlternate, "2004": &m.marksPastes, "25": &m.showsCursor}
	for number, mode := range modes {
		set := bytes.LastIndex(text, []byte("\x1b[?"+number+"h"))
		reset := bytes.LastIndex(text, []byte("\x1b[?"+number+"l"))
		if set != reset {
			*mode = set > reset
		}
	}
	m.tail = slices.Clone(text[max(0, len(text)-len("\x1b[?1049")):])
}
