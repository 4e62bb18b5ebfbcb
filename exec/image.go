package exec

import (
	"bytes"
	"encoding/binary"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/google/shlex"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

const (
	shebangBytes    = 256 // how much of a file Linux reads for its "#!" line
	maxInterpreters = 5   // how many scripts it follows to their interpreter
)

// Image is what the kernel will make of an exec.
type Image struct {
	// Program is the binary that will run: the file, or its last interpreter.
	Program *resolve.Object
	// Argv is the command line that Program will get.
	Argv []string
	// Loaded are the interpreters and the dynamic loader that the exec needs.
	Loaded []*resolve.Object
	// Script says that the file has a "#!" line.
	Script bool
	// Is32Bit says that Program is a 32-bit program that this machine's kernel would run itself.
	Is32Bit bool
	// Hop is the command line that Program will start in turn, if it is env named on a "#!" line.
	Hop []string
}

// Predict follows "#!" lines from file as the kernel would. What cannot be read
// is taken for a binary; the kernel has the last word on whether it runs.
func Predict(file *resolve.Object, argv []string, find resolve.Finder) *Image {
	image := &Image{Program: file, Argv: argv}
	for range maxInterpreters {
		head := readHead(image.Program)
		interpreter, option, isScript := parseShebang(head)
		if !isScript {
			interpreter, image.Is32Bit = loaderOf(head), is32Bit(head)
		}
		next, err := find(interpreter)
		if interpreter == "" || err != nil {
			break
		}
		image.Loaded = append(image.Loaded, next)
		if !isScript {
			break
		}
		script := append([]string{image.Program.Requested}, image.Argv[min(1, len(image.Argv)):]...)
		image.Program, image.Script, image.Hop = next, true, nil
		if option == "" {
			image.Argv = slices.Concat([]string{interpreter}, script)
			continue
		}
		image.Argv = slices.Concat([]string{interpreter, option}, script)
		if command := envCommand(option); isEnv(interpreter) && len(command) > 0 {
			image.Hop = slices.Concat(command, script)
		}
	}
	return image
}

// Close releases the handles that Predict opened.
func (i *Image) Close() {
	for _, o := range i.Loaded {
		o.Close()
	}
}

func readHead(o *resolve.Object) []byte {
	if !o.Stat().Is(unix.S_IFREG) {
		return nil
	}
	file, err := o.Open()
	if err != nil {
		return nil
	}
	defer file.Close()
	head := make([]byte, 2048) // reaches an ELF file's loader path too
	n, _ := io.ReadFull(file, head)
	return head[:n]
}

// parseShebang splits a "#!" line as Linux does: an interpreter, and the rest as a single option.
func parseShebang(head []byte) (interpreter, option string, ok bool) {
	line, ok := bytes.CutPrefix(head[:min(len(head), shebangBytes-1)], []byte("#!"))
	if !ok {
		return "", "", false
	}
	line, _, _ = bytes.Cut(line, []byte("\n"))
	text, _, _ := strings.Cut(strings.Trim(string(line), " \t"), "\x00")
	if i := strings.IndexAny(text, " \t"); i >= 0 {
		return text[:i], strings.TrimLeft(text[i:], " \t"), true
	}
	return text, "", text != ""
}

func isEnv(interpreter string) bool {
	return interpreter == "/usr/bin/env" || interpreter == "/bin/env"
}

// envCommand returns the words that env starts, given the option of its "#!" line.
func envCommand(option string) []string {
	split, ok := strings.CutPrefix(option, "-S")
	if !ok {
		return []string{option}
	}
	words, _ := shlex.Split(split)
	for len(words) > 0 && strings.Contains(words[0], "=") {
		words = words[1:]
	}
	return words
}

// is32Bit passes over a program for another processor, which would be run by an emulator.
func is32Bit(head []byte) bool {
	const machineAt, i386, arm, x32 = 18, 3, 40, 62
	if len(head) < machineAt+2 || !bytes.HasPrefix(head, []byte("\x7fELF\x01\x01")) {
		return false
	}
	machine := binary.LittleEndian.Uint16(head[machineAt:])
	if runtime.GOARCH == "amd64" {
		return machine == i386 || machine == x32
	}
	return runtime.GOARCH == "arm64" && machine == arm
}

// loaderOf returns the dynamic loader that a 64-bit ELF header asks for, or "".
// Package debug/elf would read the whole section table, on every exec.
func loaderOf(head []byte) string {
	const headerSize, entrySize, interpreterType = 64, 56, 3
	if len(head) < headerSize || !bytes.HasPrefix(head, []byte("\x7fELF\x02\x01")) {
		return ""
	}
	le := binary.LittleEndian
	entries := head[min(le.Uint64(head[32:]), uint64(len(head))):]
	for count := le.Uint16(head[56:]); count > 0 && len(entries) >= entrySize; count-- {
		if le.Uint32(entries) == interpreterType {
			name, _, whole := bytes.Cut(head[min(le.Uint64(entries[8:]), uint64(len(head))):], []byte{0})
			if whole {
				return string(name)
			}
		}
		entries = entries[entrySize:]
	}
	return ""
}
