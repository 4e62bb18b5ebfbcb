package secret

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"strings"
	"time"
)

// Mask replaces each value by its placeholder. It never changes the length of a text.
type Mask []pair

type pair struct{ value, cover []byte }

func newPair(value, cover string) pair {
	return pair{[]byte(value), []byte((cover + strings.Repeat("x", len(value)))[:len(value)])}
}

// WithLogin returns a mask that also covers a password, and its Basic form.
func (m Mask) WithLogin(user, password string) Mask {
	m = append(m, newPair(base64.StdEncoding.EncodeToString([]byte(user+":"+password)), ""))
	if len(password) >= MinLength {
		m = append(m, newPair(password, ""))
	}
	return m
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

// unfinished returns the length of the longest end of some data that is the start of a value.
func (m Mask) unfinished(data []byte) (length int) {
	for _, p := range m {
		for n := min(len(data), len(p.value)-1); n > length; n-- {
			if end := data[len(data)-n:]; end[0] == p.value[0] && bytes.HasPrefix(p.value, end) {
				length = n
			}
		}
	}
	return length
}

// suspicious returns the length of the word that some data ends in, if a key could be longer. It must not depend on
// what a value is: a session that has a host echo its guesses could tell from the delay which of them were right.
func (m Mask) suspicious(data []byte) (length int) {
	const harmless, keyBytes = 3, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.+/=~-"
	for _, p := range m {
		end := data[max(0, len(data)-len(p.value)+1):]
		length = max(length, len(end)-len(bytes.TrimRight(end, keyBytes)))
	}
	if length <= harmless {
		return 0
	}
	return length
}

// A word at the end of what has arrived waits this long for the rest. It waits longer if it starts like a key.
const wordPatience, keyPatience = 4 * time.Millisecond, time.Second

// Reader masks a stream.
func (m Mask) Reader(from io.Reader) io.Reader { return &reader{mask: m, from: from} }

type reader struct {
	mask Mask
	from io.Reader
	// tail is the end of the stream so far, if a value could start in it. Its first given bytes have been passed on.
	tail  []byte
	given int
	ready []byte
	err   error
	// pending is a read that has outlasted the patience for the tail.
	pending chan arrival
}

type arrival struct {
	data []byte
	err  error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		if next, isInTime := r.await(p); isInTime {
			r.take(next)
		} else {
			r.ready, r.given = slices.Clone(r.tail[r.given:]), len(r.tail)
		}
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}

func (r *reader) await(p []byte) (next arrival, isInTime bool) {
	held := r.tail[r.given:]
	if len(held) == 0 && r.pending == nil {
		n, err := r.from.Read(p)
		return arrival{p[:n], err}, true
	}
	if r.pending == nil {
		r.pending = make(chan arrival, 1)
		go func(own []byte, done chan<- arrival) {
			n, err := r.from.Read(own)
			done <- arrival{own[:n], err}
		}(make([]byte, min(len(p), 4<<10)), r.pending)
	}
	var expiry <-chan time.Time
	if publicPrefix(string(held)+strings.Repeat("x", MinLength)) != "" {
		expiry = time.After(keyPatience)
	} else if len(held) > 0 {
		expiry = time.After(wordPatience)
	}
	select {
	case next = <-r.pending:
		r.pending = nil
		return next, true
	case <-expiry:
		return next, false
	}
}

func (r *reader) take(next arrival) {
	data := next.data
	if len(r.tail) > 0 {
		data = slices.Concat(r.tail, data)
	}
	r.mask.apply(data)
	held := 0
	if r.err = next.err; !errors.Is(r.err, io.EOF) {
		held = r.mask.suspicious(data)
	}
	start, end := len(data)-max(held, r.mask.unfinished(data)), max(len(data)-held, r.given)
	r.ready, r.tail, r.given = data[r.given:end], append(r.tail[:0], data[start:]...), end-start
}
