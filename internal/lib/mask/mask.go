// Package mask puts placeholders in place of the secrets in a file's text, and puts the real values back after an edit.
package mask

import (
	"cmp"
	"slices"
	"strings"
)

// These stand for a key where a secret has none.
const (
	wholeFile = "the whole file"
	otherText = "text outside a setting"
)

// span is a range of bytes.
type span struct{ start, end int }

func (s span) of(text string) string { return text[s.start:s.end] }

// field is a value in a file, or a piece of a line between values.
type field struct {
	key string
	// outer includes the quotes, and inner does not.
	outer, inner span
	rule         rule
	isComment    bool

	value, masked string
}

// fieldsOf divides a text into fields, in order. If it cannot follow the text, it still returns what it has found.
func fieldsOf(f Format, text string) (all []field, isFollowed bool) {
	values, isFollowed := f.scan(text)
	hasKey, at := strings.Contains(text, "PRIVATE KEY-----"), 0
	addOtherText := func(end int) {
		for line := range strings.Lines(text[at:end]) {
			s, r := span{at, at + len(strings.TrimRight(line, "\r\n"))}, lenient
			at += len(line)
			isProse := isComment(line) && (s.end < at || at == len(text))
			if hasKey || isProse && f != GitConfig && f != tool {
				r = wary
			}
			// The last line of a key that is commented out may be too short to look random.
			body := strings.Trim(s.of(text), "# \t\"'")
			if hasKey && body != "" && strings.Trim(body, alphanumerics+"+/=") == "" &&
				strings.LastIndex(text[:at], "-----BEGIN") > strings.LastIndex(text[:at], "-----END") {
				s.start += strings.Index(line, body)
				s.end, r = s.start+len(body), always
			}
			all = append(all, field{key: otherText, outer: s, inner: s, rule: r})
		}
	}
	for _, v := range values {
		addOtherText(v.outer.start)
		v.key = lenient.apply(otherText, v.key) // a key may hold a URL, and keys are shown to the user
		all, at = append(all, v), v.outer.end
	}
	addOtherText(len(text))
	for i, v := range all {
		all[i].value = v.inner.of(text)
		all[i].masked = v.rule.apply(v.key, all[i].value)
	}
	return all, isFollowed
}

// Apply returns a text with placeholders for its secrets, and their keys. A file that is masked whole has no keys.
// The result has the same length and lines, and applying again changes nothing.
func Apply(f Format, text string) (masked string, names []string) {
	if masked, names = replace(f, text); names != nil {
		// Placeholders change how a text is divided only if it was misread, as when its quotes do not pair up.
		if again, _ := replace(f, masked); again != masked {
			return blank(text), nil
		}
	}
	return masked, names
}

func replace(f Format, text string) (masked string, names []string) {
	fields, isFollowed := fieldsOf(f, text)
	if !isFollowed {
		return blank(text), nil
	}
	result := []byte(text)
	for _, v := range fields {
		if v.masked != v.value {
			copy(result[v.inner.start:], v.masked)
			names = append(names, v.key)
		}
	}
	return string(result), unique(names)
}

func unique(names []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		isRepeat := seen[name]
		seen[name] = true
		return isRepeat
	})
}

// Restore puts the real values back in an edited masked text, each only where its key and its whole masked value are
// unchanged. It returns the keys of the real secrets that the result lacks, and the keys that still have a placeholder.
func Restore(f Format, real, edited string) (restored string, dropped, left []string) {
	if masked, _ := Apply(f, real); edited == masked || edited == real {
		return real, nil, nil
	}
	originals, isFollowed := fieldsOf(f, real)
	if !isFollowed {
		originals = nil
		if blank(real) != real && !strings.Contains(edited, real) {
			dropped = []string{wholeFile}
		}
	}
	type pair struct{ key, value string }
	secrets, isReal, issued := map[pair][]field{}, map[pair]bool{}, map[string]bool{}
	for _, o := range originals {
		isReal[pair{o.key, o.value}] = true
		if o.masked != o.value {
			secrets[pair{o.key, o.masked}] = append(secrets[pair{o.key, o.masked}], o)
			for _, piece := range pieces(o.masked) {
				issued[piece] = issued[piece] || len(piece) >= MinLength/2 && !strings.Contains(o.value, piece)
			}
		}
	}
	fields, isFollowed := fieldsOf(f, edited)
	copies, seen, isKept := map[pair]int{}, map[pair]int{}, map[pair]bool{}
	for _, v := range fields {
		copies[pair{v.key, v.value}]++
	}
	var result strings.Builder
	at := 0
	for _, v := range fields {
		p := pair{v.key, v.value}
		if candidates := secrets[p]; candidates != nil {
			o := choose(candidates, v, seen[p], copies[p])
			seen[p]++
			// A value that may need its quotes keeps them. Any other takes those of the edit.
			from, to := o.outer, v.outer
			if strings.Trim(o.value, tokenBytes+"/+=:@") == "" {
				from, to = o.inner, v.inner
			}
			result.WriteString(edited[at:to.start] + from.of(real))
			at, p.value = to.end, o.value
		} else if !isReal[p] && v.hasPlaceholder(issued) {
			left = append(left, v.key)
		}
		isKept[p] = true
	}
	for _, o := range originals {
		if o.masked != o.value && !isKept[pair{o.key, o.value}] {
			dropped = append(dropped, o.key)
		}
	}
	isBlanked := blank(edited) == edited && strings.TrimSpace(edited) != ""
	if isBlanked || !isFollowed && slices.Contains(left, otherText) {
		left = []string{wholeFile}
	}
	return result.String() + edited[at:], unique(dropped), unique(left)
}

// choose tells apart secrets that have the same key and the same placeholder. They go by their order, unless a copy was
// added or removed. Then a value that is commented out is not taken for one in use.
func choose(candidates []field, v field, nth, copies int) field {
	if copies != len(candidates) {
		nth = slices.IndexFunc(candidates, func(o field) bool { return o.isComment == v.isComment })
	}
	return candidates[max(nth, 0)]
}

// pieces returns the parts of a text that could each be a placeholder.
func pieces(text string) []string {
	all := []string{text}
	for _, s := range slices.Concat(spots(text), runs(text, alphanumerics), runs(text, tokenBytes)) {
		all = append(all, s.of(text))
	}
	return all
}

// hasPlaceholder is given the placeholders of the real file, since they cannot be recomputed under another key.
func (v field) hasPlaceholder(issued map[string]bool) bool {
	hidden := v.rule.find(v.key, v.value)
	if slices.ContainsFunc(hidden, func(s span) bool { return isPlaceholder(v.key, s.of(v.value)) }) {
		return true
	}
	return slices.ContainsFunc(pieces(v.value), func(piece string) bool {
		rest, isMarked := strings.CutPrefix(piece, marker)
		isMarked = isMarked && len(rest) >= MinLength && strings.Trim(rest, alphanumerics) == ""
		isFiller := len(piece) > len(marker) && piece == filler(len(piece))
		isOwn := len(piece) >= MinLength && strings.Trim(piece, "-") != "" && isPlaceholder(v.key, piece)
		return issued[piece] || isMarked || isFiller || isOwn
	})
}

// apply repeats until nothing changes, because a placeholder can make the word around it look like a secret.
func (r rule) apply(key, value string) string {
	const maxPasses = 4
	for range maxPasses {
		found := r.find(key, value)
		if found == nil {
			break
		}
		slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
		masked := []byte(value)
		for i, s := range found {
			if i+1 < len(found) && found[i+1].start < s.end {
				found[i+1] = span{s.start, max(s.end, found[i+1].end)}
			} else {
				copy(masked[s.start:], cover(key, s.of(value)))
			}
		}
		if string(masked) == value {
			break
		}
		value = string(masked)
	}
	return value
}
