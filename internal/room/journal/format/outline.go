package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/contain/contain/internal/room/journal/disk"
)

// Section is a stretch of the log that one writer has appended. It starts with a Checkpoint, Resume, Undo or Redo.
type Section struct {
	Mark
	// Part is the number of the latest checkpoint, which is zero at the start.
	Part int
	// Ending is the Done that follows an undo or a redo, or nil.
	Ending     *Mark
	start, end int64
}

// IsSessions reports whether the session made the section's changes.
func (s *Section) IsSessions() bool { return s.Kind == Checkpoint || s.Kind == Resume }

// HasSteps reports whether anything is noted in the section.
func (s *Section) HasSteps() bool { return s.end > s.start }

// Outline is what the marks of a log say.
type Outline struct {
	*Journal
	Sections []*Section
	// Ending is the session's End, or nil.
	Ending *Mark
	failed map[int64]bool
}

// Outline reads the log's marks, once it has checked the log against its summary.
func (j *Journal) Outline() (*Outline, error) {
	if summary, isSealed := j.Summary(); isSealed {
		size, crc, err := j.checksum(summary.LogSize)
		switch {
		case err != nil:
			return nil, err
		case size != summary.LogSize:
			return nil, j.damaged(errors.New("its log is cut short"))
		case crc != summary.LogCRC:
			return nil, j.damaged(errors.New("its log does not match its checksum"))
		}
	}
	last := &Section{Mark: Mark{Kind: Checkpoint, Time: j.Started}}
	o := &Outline{Journal: j, Sections: []*Section{last}, failed: map[int64]bool{}}
	_, err := eachLine(j.logPath(), 0, func(offset int64, line []byte) error {
		next := offset + int64(len(line)) + 1
		if isSteps(line) {
			last.end = next
			return nil
		} else if offset == 0 {
			last.start = next
			return nil
		}
		var m Mark
		if err := json.Unmarshal(line, &m); err != nil {
			return j.damaged(fmt.Errorf("at byte %d of its log: %w", offset, err))
		}
		switch m.Kind {
		case Failed:
			o.failed[m.Offset] = true
		case Done:
			last.Ending = &m
		case End:
			o.Ending = &m
		case Checkpoint, Resume, Undo, Redo:
			last = &Section{Mark: m, Part: last.Part, start: next}
			if m.Kind == Checkpoint {
				last.Part = m.Number
			}
			o.Sections = append(o.Sections, last)
		default:
			return j.damaged(fmt.Errorf("at byte %d of its log: there is no mark %q", offset, m.Kind))
		}
		return nil
	})
	return o, err
}

// Last returns the section that is appended to.
func (o *Outline) Last() *Section { return o.Sections[len(o.Sections)-1] }

// Checkpoints returns the start, and then the checkpoints in order.
func (o *Outline) Checkpoints() []*Section {
	return slices.DeleteFunc(slices.Clone(o.Sections), func(s *Section) bool { return s.Kind != Checkpoint })
}

// Start returns the section that a checkpoint starts, or nil.
func (o *Outline) Start(checkpoint int) *Section {
	for _, s := range o.Checkpoints() {
		if s.Number == checkpoint {
			return s
		}
	}
	return nil
}

// Undos returns the first section of each undo that has not been wholly redone, by the undo's number.
func (o *Outline) Undos() map[int]*Section {
	undos := map[int]*Section{}
	for _, s := range o.Sections {
		if s.Kind == Undo && undos[s.Number] == nil {
			undos[s.Number] = s
		} else if s.Kind == Redo && s.Ending != nil && s.Ending.IsWhole {
			delete(undos, s.Number)
		}
	}
	return undos
}

func isSteps(line []byte) bool { return len(line) > 0 && line[0] == '[' }

// EachStep visits the steps of a section in order, but for those of the changes that failed.
func (o *Outline) EachStep(s *Section, visit func(*Step)) error {
	if !s.HasSteps() {
		return nil
	}
	var batch []pendingLine
	_, err := eachLine(o.logPath(), s.start, func(offset int64, line []byte) (err error) {
		if offset >= s.end {
			return io.EOF
		} else if isSteps(line) && !o.failed[offset] {
			batch = append(batch, pendingLine{offset: offset, text: slices.Clone(line)})
		}
		if len(batch) == batchSize {
			batch, err = batch[:0], o.visitBatch(batch, visit)
		}
		return err
	})
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return o.visitBatch(batch, visit)
}

// Lines are decoded in batches, on every processor, since the user is waiting.
const batchSize = 1024

type pendingLine struct {
	offset int64
	text   []byte
	steps  []Step
}

func (o *Outline) visitBatch(batch []pendingLine, visit func(*Step)) error {
	var decoders errgroup.Group
	for share := range slices.Chunk(batch, max(batchSize/runtime.GOMAXPROCS(0), 1)) {
		decoders.Go(func() (err error) {
			for i := 0; i < len(share) && err == nil; i++ {
				share[i].steps, err = o.decodeSteps(share[i].offset, share[i].text)
			}
			return err
		})
	}
	if err := decoders.Wait(); err != nil {
		return err
	}
	for _, line := range batch {
		for i := range line.steps {
			visit(&line.steps[i])
		}
	}
	return nil
}

func (j *Journal) decodeSteps(offset int64, line []byte) (steps []Step, err error) {
	err = json.Unmarshal(line, &steps)
	for i := 0; i < len(steps) && err == nil; i++ {
		err = steps[i].check()
	}
	if err != nil {
		return nil, j.damaged(fmt.Errorf("at byte %d of its log: %w", offset, err))
	}
	return steps, nil
}

func isCanonical(name disk.Name) bool {
	return path.IsAbs(string(name)) && path.Clean(string(name)) == string(name)
}

func (s *Step) check() error {
	isValid := isCanonical(s.Path)
	switch s.Op {
	case Git:
	case See, Claim, Make, Write, Alter, Left, Remove:
		isValid = isValid && s.State != nil
	case Move, Swap, Link:
		isValid = isValid && s.State != nil && isCanonical(s.To)
	default:
		isValid = false
	}
	if !isValid {
		return fmt.Errorf("the step %q on %q makes no sense", s.Op, s.Path)
	}
	return nil
}
