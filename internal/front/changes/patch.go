package changes

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/history"
)

// maxPatched bounds a file in a patch, which is made in memory.
const maxPatched = 64 << 20

// side is a file before or after a change, as git sees it. The zero value is an absent file.
type side struct {
	mode string
	data []byte
}

func sideOf(s *disk.State, contents string) (side, error) {
	switch {
	case s.Kind() == unix.S_IFLNK:
		return side{"120000", []byte(s.Target)}, nil
	case !s.IsFile():
		return side{}, nil
	case contents == "":
		return side{}, errors.New("its earlier contents are not in the journal")
	}
	data, err := disk.ReadHead(contents, maxPatched+1)
	if len(data) > maxPatched {
		err = fmt.Errorf("it is larger than %d MiB", maxPatched>>20)
	}
	return side{gitMode(s.Mode), data}, err
}

func gitMode(mode uint32) string {
	if mode&0o100 != 0 {
		return "100755"
	}
	return "100644"
}

// Patch returns a change as git diff --binary would, or "" if git would see none.
func (c *Change) Patch() (string, error) {
	if c.IsHeld {
		return c.heldPatch()
	}
	slot, root, saved := c.of.Slot, c.listing.root, c.listing.survey.Store
	oldPath := c.Path
	if c.of.From != nil {
		oldPath = c.of.From.OldPath()
	}
	name, isInside := relative(c.Path, root)
	from, wasInside := relative(oldPath, root)
	switch {
	case c.IsDir && c.Effect != history.Renamed:
		return "", nil
	case !isInside || !wasInside:
		return "", errors.New("git apply takes no path outside the project or in .git")
	case c.IsDir:
		return renamesBeneath(slot.Is, c.Path, from, name), nil
	case c.Effect == history.Renamed && !c.IsEdited:
		f := slot.Is
		return renameHeader(from, name, modeLines(gitMode(f.Before.Mode), gitMode(f.Left.Mode))), nil
	}
	var before, after side
	var beforeErr, afterErr error
	if c.Effect != history.Added {
		was := c.of.From.Was
		contents := c.listing.survey.Original(was)
		before, beforeErr = sideOf(&was.Before, contents)
		if beforeErr == nil && contents == saved.Path(was.Before.Sum) {
			beforeErr = saved.Verify(was.Before.Sum)
		}
	}
	if c.Effect != history.Deleted {
		after, afterErr = sideOf(&slot.Is.Left, c.Path)
	}
	before, after = c.listing.masked(oldPath, before), c.listing.masked(c.Path, after)
	switch err := cmp.Or(beforeErr, afterErr); {
	case err != nil:
		return "", err
	case before.mode != "" && after.mode != "" && (from != name || before.mode[:2] != after.mode[:2]):
		return filePatch(from, before, side{}) + filePatch(name, side{}, after), nil
	case after.mode == "":
		name = from
	}
	return filePatch(name, before, after), nil
}

// masked puts placeholders in a side of a file whose secrets contain accept has restored.
func (l *Listing) masked(canonical string, s side) side {
	for _, file := range l.header.Masked {
		if string(file.Path) == canonical && strings.HasPrefix(s.mode, "100") {
			text, _ := mask.Apply(mask.Format(file.Format), string(s.data))
			s.data = []byte(text)
		}
	}
	return s
}

// HasOthersWork reports whether the patch includes what someone else has written since the session.
func (c *Change) HasOthersWork() bool {
	return c.IsStale && (c.Effect != history.Renamed || c.IsEdited) && !c.IsDir
}

func renameHeader(from, to, modes string) string {
	return fmt.Sprintf("diff --git %s %s\n%ssimilarity index 100%%\nrename from %s\nrename to %s\n",
		quoted("a/"+from), quoted("b/"+to), modes, quoted(from), quoted(to))
}

// renamesBeneath has a rename for each file that has only moved with a directory. The directory's history may be nil.
func renamesBeneath(dir *history.File, canonical, from, to string) string {
	var text strings.Builder
	names, _ := disk.List(canonical) // git could not see them either
	slices.Sort(names)
	for _, name := range names {
		var inner *history.File
		if dir != nil && dir.Entries()[name] != nil {
			s := dir.Entries()[name]
			if inner = s.Is; s.HasChanged() && (s.Was != s.Is || !inner.IsDir()) {
				continue
			}
		}
		switch s, _ := disk.Look(canonical + "/" + name); {
		case name == ".git":
		case s.IsDir():
			text.WriteString(renamesBeneath(inner, canonical+"/"+name, from+"/"+name, to+"/"+name))
		case s.IsFile() || s.Target != "":
			text.WriteString(renameHeader(from+"/"+name, to+"/"+name, ""))
		}
	}
	return text.String()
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
