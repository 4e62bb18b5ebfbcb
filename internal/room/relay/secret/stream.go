package secret

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// masker masks one text that arrives in pieces. It holds back the bytes that could belong to an unfinished value until
// later bytes settle that, however long they take. So its output depends neither on time nor on how the text is cut.
type masker struct {
	mask Mask
	// raw is the end of the text so far, from where a value could have begun. masked is raw with whole values covered.
	raw, masked []byte
	// given is how many bytes of masked have been returned. They are a public prefix.
	given int
}

// take returns the next bytes of the masked text. They may be a part of the piece itself.
func (m *masker) take(piece []byte) []byte {
	raw := piece
	if len(m.raw) > 0 {
		raw = slices.Concat(m.raw, piece)
	}
	hasValue := slices.ContainsFunc(m.mask, func(p pair) bool { return bytes.Contains(raw, p.value) })
	if !hasValue && bytes.Equal(m.raw, m.masked) {
		return m.holdBack(raw, raw)
	}
	masked := slices.Concat(m.masked, piece)
	m.mask.apply(masked, raw)
	return m.holdBack(masked, raw)
}

func (m *masker) holdBack(masked, raw []byte) (ready []byte) {
	kept, held := len(raw), len(raw)
	for _, p := range m.mask {
		at := p.firstUnfinished(raw)
		kept, held = min(kept, at), min(held, at+p.public)
	}
	ready = masked[m.given:held]
	m.raw, m.masked, m.given = slices.Clone(raw[kept:]), slices.Clone(masked[kept:]), held-kept
	return ready
}

// finish returns the rest of a text that has ended properly. If the text ends within a value, its last word is covered,
// whatever follows the distinctive start. So the result confirms no guess at the later bytes of the value.
func (m *masker) finish() []byte {
	for _, p := range m.mask {
		from := p.firstUnfinished(m.raw)
		if at := bytes.Index(m.raw[from:], p.value[:p.distinctive]); at >= 0 {
			copy(m.masked[from+at:], p.cover)
		}
	}
	rest := m.masked[m.given:]
	*m = masker{mask: m.mask}
	return rest
}

// Reader masks a stream. If the stream fails, the bytes that were held back are dropped.
func (m Mask) Reader(from io.Reader) io.Reader {
	text := &masker{mask: m}
	return &reader{from: from, filter: func(piece []byte, isEnd bool) ([]byte, error) {
		if isEnd {
			return append(text.take(piece), text.finish()...), nil
		}
		return text.take(piece), nil
	}}
}

// reader gives what a filter makes of each piece of a stream.
type reader struct {
	from   io.Reader
	filter func(piece []byte, isEnd bool) ([]byte, error)
	ready  []byte
	err    error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		n, err := r.from.Read(p)
		r.ready, r.err = r.filter(p[:n:n], errors.Is(err, io.EOF))
		if r.err == nil {
			r.err = err
		}
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	if len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}
