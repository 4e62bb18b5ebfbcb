package exec

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var shebangs = []struct{ head, interpreter, option string }{
	{"#!/bin/sh\necho", "/bin/sh", ""},
	{"#!/bin/sh", "/bin/sh", ""},
	{"#! \t/bin/sh \t\n", "/bin/sh", ""},
	{"#!/bin/sh  -e  -u \n", "/bin/sh", "-e  -u"},
	{"#!/bin/sh\r\n", "/bin/sh\r", ""},
	{"#!/bin/sh\x00 -e\n", "/bin/sh", ""},
	{"#!/bin/sh " + strings.Repeat("x", 300), "/bin/sh", strings.Repeat("x", 245)},
	{"#!\n/bin/sh", "", ""},
	{" #!/bin/sh\n", "", ""},
	{"", "", ""},
}

func TestParseShebang(t *testing.T) {
	for _, c := range shebangs {
		interpreter, option, ok := parseShebang([]byte(c.head))
		want := []any{c.interpreter, c.option, c.interpreter != ""}
		assert.Equal(t, want, []any{interpreter, option, ok}, "%q", c.head)
	}
}

func FuzzParseShebang(f *testing.F) {
	for _, c := range shebangs {
		f.Add([]byte(c.head))
	}
	f.Fuzz(func(t *testing.T, head []byte) {
		interpreter, option, ok := parseShebang(head)
		require.Equal(t, interpreter != "", ok)
		require.False(t, strings.ContainsAny(interpreter, " \t\n\x00") || strings.ContainsAny(option, "\n\x00"))
		require.Less(t, len(interpreter)+len(option), shebangBytes)
		require.True(t, bytes.Contains(head, []byte(interpreter)) && bytes.Contains(head, []byte(option)))
		envCommand(option)
	})
}

func TestEnvCommand(t *testing.T) {
	for option, want := range map[string][]string{
		"python3":              {"python3"},
		"python3 -u":           {"python3 -u"},
		"-S python3 -u":        {"python3", "-u"},
		`-SA=b C=d node "x y"`: {"node", "x y"},
		"-S A=b":               {},
	} {
		assert.Equal(t, want, envCommand(option), option)
	}
}

// elfHead is the start of a program that asks for a loader.
func elfHead(t testing.TB, loader string) []byte {
	var head bytes.Buffer
	for _, part := range []any{
		elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Phoff: 64, Phentsize: 56, Phnum: 2},
		elf.Prog64{Type: uint32(elf.PT_PHDR)},
		elf.Prog64{Type: uint32(elf.PT_INTERP), Off: 64 + 2*56, Filesz: uint64(len(loader) + 1)},
		[]byte(loader + "\x00"),
	} {
		require.NoError(t, binary.Write(&head, binary.LittleEndian, part))
	}
	return head.Bytes()
}

func TestLoaderOf(t *testing.T) {
	head := elfHead(t, "/lib/ld.so")
	assert.Equal(t, "/lib/ld.so", loaderOf(head))
	for size := range len(head) {
		assert.Empty(t, loaderOf(head[:size]), "cut at %d", size)
	}
	head[56] = 1 // the entry that names it is no longer counted
	assert.Empty(t, loaderOf(head))
}

func FuzzLoaderOf(f *testing.F) {
	f.Add(elfHead(f, "/lib/ld.so"))
	f.Fuzz(func(t *testing.T, head []byte) {
		if loader := loaderOf(head); loader != "" {
			require.True(t, bytes.Contains(head, []byte(loader+"\x00")))
		}
	})
}

func TestIsLoader(t *testing.T) {
	for _, path := range []string{
		"/lib64/ld-linux-x86-64.so.2", "/lib/ld-2.31.so", "/lib/ld-musl-aarch64.so.1",
		"/usr/lib/musl/libc.so", "/usr/lib/dyld",
	} {
		assert.True(t, isLoader(path), path)
	}
	for _, path := range []string{"/usr/bin/ld", "/usr/bin/ld.gold", "/usr/bin/ldd", "/ld.so/tool", ""} {
		assert.False(t, isLoader(path), path)
	}
}
