package changes

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal"
)

// maxPatched bounds a file in a patch, which is made in memory.
const maxPatched = 64 << 20

// side is a file before or after a change, as git sees it. The zero value is an absent file.
type side struct {
	mode string
	data []byte
}

func sideOf(mode uint32, target journal.Name, file string) (side, error) {
	switch mode & unix.S_IFMT {
	case unix.S_IFLNK:
		return side{"120000", []byte(target)}, nil
	case unix.S_IFREG:
	default:
		return side{}, nil
	}
	if file == "" {
		return side{}, errors.New("its earlier contents were only moved, and have since gone")
	}
	opened, err := journal.OpenFile(file)
	if err != nil {
		return side{}, err
	}
	defer opened.Close()
	s := side{mode: gitMode(mode)}
	if s.data, err = io.ReadAll(io.LimitReader(opened, maxPatched+1)); len(s.data) > maxPatched {
		err = fmt.Errorf("it is larger than %d MiB", maxPatched>>20)
	}
	return s, err
}

func gitMode(mode uint32) string {
	if mode&0o100 != 0 {
		return "100755"
	}
	return "100644"
}

// Patch returns a change as git diff --binary would, or "" if git would see none.
func Patch(c *Change, root string) (string, error) {
	name, isInside := relative(c.Path, root)
	from, wasInside := relative(c.From, root)
	if !isInside || c.From != "" && !wasInside {
		return "", errors.New("git apply takes no path outside the project or in .git")
	}
	if c.Effect == journal.Renamed {
		modes := modeLines(gitMode(c.oldMode), gitMode(c.newMode))
		return fmt.Sprintf("diff --git %s %s\n%ssimilarity index 100%%\nrename from %s\nrename to %s\n",
			quoted("a/"+from), quoted("b/"+name), modes, quoted(from), quoted(name)), nil
	}
	before, beforeErr := sideOf(c.oldMode, c.oldTarget, c.before)
	after, afterErr := sideOf(c.newMode, c.newTarget, c.Path)
	switch err := errors.Join(beforeErr, afterErr); {
	case err != nil:
		return "", err
	case before.mode != "" && after.mode != "" && before.mode[:2] != after.mode[:2]:
		return filePatch(name, before, side{}) + filePatch(name, side{}, after), nil
	}
	return filePatch(name, before, after), nil
}

func relative(canonical, root string) (string, bool) {
	name, _ := strings.CutPrefix(canonical, root+"/")
	return name, canonical != root && resolve.Within(canonical, root) && !strings.Contains("/"+name+"/", "/.git/")
}

func modeLines(before, after string) string {
	switch {
	case before == after:
		return ""
	case before == "":
		return "new file mode " + after + "\n"
	case after == "":
		return "deleted file mode " + before + "\n"
	}
	return "old mode " + before + "\nnew mode " + after + "\n"
}

func filePatch(name string, before, after side) string {
	a, b, isSame := quoted("a/"+name), quoted("b/"+name), bytes.Equal(before.data, after.data)
	if isSame && before.mode == after.mode {
		return ""
	}
	text := fmt.Sprintf("diff --git %s %s\n%s", a, b, modeLines(before.mode, after.mode))
	if isSame {
		return text
	} else if bytes.IndexByte(before.data, 0) >= 0 || bytes.IndexByte(after.data, 0) >= 0 {
		text += fmt.Sprintf("index %x..%x\nGIT binary patch\n", before.id(), after.id())
		return text + literal(after.data) + literal(before.data)
	}
	if before.mode == "" {
		a = "/dev/null"
	} else if after.mode == "" {
		b = "/dev/null"
	}
	_, hunks, _ := strings.Cut(string(diff.Diff("a", before.data, "b", after.data)), "+++ b\n")
	return fmt.Sprintf("%s--- %s\n+++ %s\n%s", text, a, b, hunks)
}

func (s side) id() (id [sha1.Size]byte) {
	if s.mode != "" {
		id = sha1.Sum(append(fmt.Appendf(nil, "blob %d\x00", len(s.data)), s.data...))
	}
	return id
}

// literal encodes data as git does: deflated, in lines of up to 52 bytes, in a base 85 that has its own alphabet.
func literal(data []byte) string {
	const (
		digits  = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	)
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	_, _ = packer.Write(data) // a buffer does not fail
	_ = packer.Close()
	text := fmt.Appendf(nil, "literal %d\n", len(data))
	for packed.Len() > 0 {
		line := packed.Next(len(lengths))
		text = append(text, lengths[len(line)-1])
		for ; len(line) > 0; line = line[min(4, len(line)):] {
			var word [4]byte
			copy(word[:], line)
			for power := uint32(85 * 85 * 85 * 85); power > 0; power /= 85 {
				text = append(text, digits[binary.BigEndian.Uint32(word[:])/power%85])
			}
		}
		text = append(text, '\n')
	}
	return string(text) + "\n"
}

// quoted spells a name as git reads it.
func quoted(name string) string {
	isSpecial := func(b byte) bool { return b <= ' ' || b >= 0x7f || b == '"' || b == '\\' }
	var text strings.Builder
	for _, b := range []byte(name) {
		if isSpecial(b) {
			fmt.Fprintf(&text, `\%03o`, b)
		} else {
			text.WriteByte(b)
		}
	}
	if text.Len() == len(name) {
		return name
	}
	return `"` + strings.ReplaceAll(text.String(), `\040`, " ") + `"`
}
