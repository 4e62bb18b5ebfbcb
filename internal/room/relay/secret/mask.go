package secret

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
)

// Mask replaces each value by its placeholder. It never changes the length of a text.
type Mask []pair

type pair struct {
	value, cover []byte
	shape
}

func newPair(value, cover string, shape shape) pair {
	return pair{[]byte(value), []byte((cover + strings.Repeat("x", len(value)))[:len(value)]), shape}
}

// WithLogin returns a mask that also covers a password, and its Basic form.
func (m Mask) WithLogin(user, password string) Mask {
	login := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	m = append(m, newPair(login, "", shapeOf(login)))
	if len(password) >= MinLength {
		m = append(m, newPair(password, "", shapeOf(password)))
	}
	return m
}

// MaskOf covers the present and earlier values of some secrets.
func MaskOf(secrets []*Secret) (m Mask) {
	for _, s := range secrets {
		for _, value := range *s.values.Load() {
			m = append(m, newPair(value, s.Placeholder, shapeOf(value)))
		}
	}
	// The longest comes first, since one value may be part of another.
	slices.SortStableFunc(m, func(a, b pair) int { return len(b.value) - len(a.value) })
	return m
}

// apply finds each value in raw, and covers the same bytes of masked. Longer values go over shorter ones.
func (m Mask) apply(masked, raw []byte) {
	for _, p := range slices.Backward(m) {
		for from := 0; ; from++ {
			at := bytes.Index(raw[from:], p.value)
			if at < 0 {
				break
			}
			from += at
			copy(masked[from:], p.cover)
		}
	}
}

func (m Mask) Text(text string) string {
	masked := []byte(text)
	m.apply(masked, []byte(text))
	return string(masked)
}

func (m Mask) Header(header map[string][]string) {
	for _, values := range header {
		for i := range values {
			values[i] = m.Text(values[i])
		}
	}
}
