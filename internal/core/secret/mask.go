package secret

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

// Mask replaces each value by its placeholder. It never changes the length of a text.
type Mask []pair

type pair struct {
	value, cover []byte
	// harmless is how much of the value's start may be let out before the rest is seen.
	harmless int
}

// harmlessBytes is few enough to give little away, and enough that ordinary text seldom ends in them.
const harmlessBytes = 3

func newPair(value, cover string) pair {
	cover = (cover + strings.Repeat("x", len(value)))[:len(value)]
	shared := 0
	for shared < len(value) && value[shared] == cover[shared] {
		shared++
	}
	return pair{[]byte(value), []byte(cover), shared + harmlessBytes}
}

// MaskOf covers the present and earlier values of some secrets.
func MaskOf(secrets []*Secret) (m Mask) {
	for _, s := range secrets {
		for _, value := range *s.values.Load() {
			m = append(m, newPair(value, s.Placeholder))
		}
	}
	slices.SortStableFunc(m, func(a, b pair) int { return len(b.value) - len(a.value) }) // one value may be part of another
	return m
}

func (m Mask) apply(data []byte) {
	for _, p := range m {
		for rest := data; ; rest = rest[len(p.value):] {
			at := bytes.Index(rest, p.value)
			if at < 0 {
				break
			}
			rest = rest[at:]
			copy(rest, p.cover)
		}
	}
}

// Text returns a masked copy.
func (m Mask) Text(text string) string {
	data := []byte(text)
	m.apply(data)
	return string(data)
}

// Header masks the values of a header.
func (m Mask) Header(header map[string][]string) {
	for _, values := range header {
		for i := range values {
			values[i] = m.Text(values[i])
		}
	}
}

// unfinished returns the length of the longest end of some data that could be the start of a value, and whether letting it out would be harmless.
func (m Mask) unfinished(data []byte) (length int, isHarmless bool) {
	isHarmless = true
	for _, p := range m {
		for n := min(len(data), len(p.value)-1); n > 0; n-- {
			if end := data[len(data)-n:]; end[0] == p.value[0] && bytes.HasPrefix(p.value, end) {
				length, isHarmless = max(length, n), isHarmless && n <= p.harmless
				break
			}
		}
	}
	return length, isHarmless
}

// Reader masks a stream. It holds bytes back only if they are so far the same as a value.
func (m Mask) Reader(from io.Reader) io.Reader { return &reader{mask: m, from: from} }

type reader struct {
	mask Mask
	from io.Reader
	// tail is the end of the stream so far, if a value could start with it. Its first given bytes have been passed on.
	tail  []byte
	given int
	ready []byte
	err   error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.from.Read(p)
		data := p[:n]
		if len(r.tail) > 0 {
			data = slices.Concat(r.tail, data)
		}
		r.mask.apply(data)
		length, isHarmless := r.mask.unfinished(data)
		start, end := len(data)-length, len(data)
		if !isHarmless && !errors.Is(r.err, io.EOF) {
			end = max(start, r.given)
		}
		r.ready, r.tail, r.given = data[r.given:end], append(r.tail[:0], data[start:]...), end-start
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}
