package main

import (
	"errors"
	"os"
	"strings"
	"unsafe"

	"github.com/contain/contain/launcher"
)

// concealed is a flag's value that is wiped from this process's command line, which ps shows to anyone.
type concealed string

func (c *concealed) String() string { return "" }
func (c *concealed) Type() string   { return "string" }

func (c *concealed) Set(text string) error {
	*c = concealed(strings.Clone(text))
	switch text {
	case "":
		return errors.New("the value is empty")
	case launcher.ProxyFromEnvironment, launcher.NoProxy:
		return nil
	}
	// Only the kernel's own copy of an argument can be written, and Go's arguments are that copy.
	start := uintptr(unsafe.Pointer(unsafe.StringData(text)))
	for _, arg := range os.Args {
		if start-uintptr(unsafe.Pointer(unsafe.StringData(arg))) < uintptr(len(arg)) {
			copy(unsafe.Slice(unsafe.StringData(text), len(text)), strings.Repeat("*", len(text)))
		}
	}
	return nil
}
