//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func init() {
	register("isatty", func([]string) (any, error) {
		return fmt.Sprint(isTerminal(0), isTerminal(1), isTerminal(2)), nil
	})
	register("tty-open PATH", func(a []string) (any, error) { return unix.Open(a[0], unix.O_RDWR|unix.O_NOCTTY, 0) })
	register("tty-type FD", func(a []string) (any, error) {
		return nil, unix.IoctlSetPointerInt(number(a[0]), unix.TIOCSTI, '!')
	})
	register("tty-raw FD", makeRaw)
	register("tty-pair", openPair)
	register("tty-prompt", prompt)
	register("tty-converse", converse)
	register("tty-flood LINES", flood)
}

func isTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil
}

func makeRaw(a []string) (any, error) {
	modes := unix.Termios{Cflag: unix.CS8 | unix.CREAD}
	modes.Cc[unix.VMIN] = 1
	return nil, unix.IoctlSetTermios(number(a[0]), unix.TCSETS, &modes)
}

// openPair makes a pty, opens its slave in both of libc's ways, and returns what the two wrote to the master.
func openPair([]string) (any, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	index, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return nil, err
	}
	named, err := unix.Open("/dev/pts/"+strconv.Itoa(int(index)), flags, 0)
	if err != nil {
		return nil, err
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return nil, errno
	}
	for _, slave := range []int{named, int(peer)} {
		if _, err := unix.Write(slave, []byte("hi")); err != nil {
			return nil, err
		}
	}
	text := make([]byte, 4)
	_, err = io.ReadFull(os.NewFile(uintptr(master), "master"), text)
	return string(text), err
}

// prompt asks a question on /dev/tty, as a password prompt does.
func prompt([]string) (any, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	fmt.Fprint(tty, "question? ")
	line, err := bufio.NewReader(tty).ReadString('\n')
	return strings.TrimSpace(line), err
}

// converse prints "ready", then answers each line and says when it is resized or continued.
func converse([]string) (any, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGWINCH, unix.SIGCONT)
	go func() {
		for sig := range signals {
			if sig == unix.SIGCONT {
				fmt.Println("continued")
			} else if size, err := unix.IoctlGetWinsize(1, unix.TIOCGWINSZ); err == nil {
				fmt.Printf("size %dx%d\n", size.Row, size.Col)
			}
		}
	}()
	fmt.Println("ready")
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		fmt.Printf("heard <%s>\n", lines.Text())
	}
	return "finished", lines.Err()
}

func flood(a []string) (any, error) {
	_, err := os.Stdout.WriteString(strings.Repeat("a line of output\n", number(a[0])))
	return nil, err
}
