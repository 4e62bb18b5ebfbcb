package secret

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// holder masks one text that arrives in pieces. It holds back the bytes that could belong to an unfinished value until
// later bytes settle that, however long they take. So what it gives out in all depends neither on time nor on the cuts.
type holder struct {
	mask Mask
	// raw is the end of the text so far, from where a value could have begun. Masked is the same with its whole values covered.
	raw, masked []byte
	// given bytes of masked have been given out. They are a public prefix.
	given int
}

// take returns the next bytes of the masked text. They may be a part of the piece itself.
func (h *holder) take(piece []byte) []byte {
	raw := piece
	if len(h.raw) > 0 {
		raw = slices.Concat(h.raw, piece)
	}
	hasValue := slices.ContainsFunc(h.mask, func(p pair) bool { return bytes.Contains(raw, p.value) })
	if !hasValue && bytes.Equal(h.raw, h.masked) {
		return h.hold(raw, raw)
	}
	masked := slices.Concat(h.masked, piece)
	h.mask.apply(masked, raw)
	return h.hold(masked, raw)
}

func (h *holder) hold(masked, raw []byte) (ready []byte) {
	kept, held := len(raw), len(raw)
	for _, p := range h.mask {
		at := p.firstUnfinished(raw)
		kept, held = min(kept, at), min(held, at+p.public)
	}
	ready = masked[h.given:held]
	h.raw, h.masked, h.given = slices.Clone(raw[kept:]), slices.Clone(masked[kept:]), held-kept
	return ready
}

// finish returns the rest of a text that has come to its proper end. If that is within a value, the last word is covered.
// It is covered whatever follows the telltale start, so the result confirms no guess at the bytes after that.
func (h *holder) finish() []byte {
	for _, p := range h.mask {
		from := p.firstUnfinished(h.raw)
		if at := bytes.Index(h.raw[from:], p.value[:p.telltale]); at >= 0 {
			copy(h.masked[from+at:], p.cover)
		}
	}
	rest := h.masked[h.given:]
	*h = holder{mask: h.mask}
	return rest
}

// Reader masks a stream. If the stream fails, the bytes that were held back are dropped.
func (m Mask) Reader(from io.Reader) io.Reader {
	text := &holder{mask: m}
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
		if r.ready, r.err = r.filter(p[:n:n], errors.Is(err, io.EOF)); r.err == nil {
			r.err = err
		}
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}
