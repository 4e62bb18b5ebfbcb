package gitstate

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The layout of an index entry before its path: stat data with the mode among it, the id, 16 bits of flags, and
// optionally 16 more. See gitformat-index(5).
const (
	mtimeAt  = 8
	modeAt   = 24
	sizeAt   = 36
	statSize = 40

	// These flags are numbered as if both words were always present.
	assumeUnchanged = 0x8000 << 16
	extended        = 0x4000 << 16
	stageShift      = 12 + 16
	stageMask       = 3 << stageShift
	skipWorktree    = 0x4000
	intentToAdd     = 0x2000

	maxNameLength = 0xfff

	treeMode    = 0o040000
	gitlinkMode = 0o160000
)

var flagNames = []struct {
	flag int
	name string
}{{assumeUnchanged, "assume-unchanged"}, {skipWorktree, "skip-worktree"}, {intentToAdd, "intent-to-add"}}

// stage is the meaning of one record in the index. The id is binary.
type stage struct {
	mode, flags int
	id          string
}

// stageOf takes a record's data. Both sizes of id are multiples of four, so the length tells whether the second word of
// flags is present.
func stageOf(data string) stage {
	flagsAt := (len(data) - 1) &^ 3
	flags := bigEndian(data[flagsAt:]) << (8 * (flagsAt + 4 - len(data)))
	flags &= assumeUnchanged | stageMask | skipWorktree | intentToAdd
	return stage{bigEndian(data[modeAt : modeAt+4]), flags, data[statSize:flagsAt]}
}

func isSameStage(a, b record) bool { return stageOf(a.data) == stageOf(b.data) }

func (s stage) number() int { return s.flags & stageMask >> stageShift }

func (s stage) hexID() string { return hex.EncodeToString([]byte(s.id)) }

func (s stage) needsSecondWord() bool { return s.flags&(skipWorktree|intentToAdd) != 0 }

// appendTo appends a form of the stage for hashing.
func (s stage) appendTo(to []byte) []byte {
	return append(appendNumber(appendNumber(to, s.mode, 4), s.flags, 4), s.id...)
}

// data returns a record's data with no stat data, so that git compares the file's contents.
func (s stage) data() string {
	data := appendNumber(make([]byte, modeAt), s.mode, 4)
	data = append(data, make([]byte, statSize-len(data))...)
	return string(appendNumber(append(data, s.id...), s.flags, 4))
}

func formatStage(data string) string {
	s := stageOf(data)
	text := fmt.Sprintf("%06o %x %d", s.mode, s.id, s.number())
	for _, f := range flagNames {
		if s.flags&f.flag != 0 {
			text += " " + f.name
		}
	}
	return text
}

// parseEntry reads the value of an Entry.
func (r *Repository) parseEntry(value string) (stages []stage, isValid bool) {
	if value == "" {
		return nil, true
	}
	for text := range strings.SplitSeq(value, ",") {
		words := strings.Fields(text)
		if len(words) < 3 || !r.isID(words[1]) {
			return nil, false
		}
		// A word that does not parse fails the comparison below.
		mode, _ := strconv.ParseUint(words[0], 8, 16)
		id, _ := hex.DecodeString(words[1])
		number, _ := strconv.ParseUint(words[2], 10, 2)
		s := stage{int(mode), int(number) << stageShift, string(id)}
		for _, f := range flagNames {
			if slices.Contains(words[3:], f.name) {
				s.flags |= f.flag
			}
		}
		isKnown := slices.Contains([]int{0o100644, 0o100755, 0o120000, gitlinkMode, treeMode}, s.mode)
		if !isKnown || formatStage(s.data()) != text || len(stages) > 0 && !s.mayFollow(stages[len(stages)-1]) {
			return nil, false
		}
		stages = append(stages, s)
	}
	return stages, true
}

// mayFollow reports whether two stages of one path are in order. A merged path has no other stage.
func (s stage) mayFollow(previous stage) bool {
	return previous.number() > 0 && previous.number() < s.number()
}
