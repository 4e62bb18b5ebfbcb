package seatbelttest

import (
	"errors"
	"regexp"
	"strings"
)

// form is an atom or a list.
type form struct {
	atom string
	list []form
}

// String returns the atoms, without quotes or parentheses.
func (f form) String() string {
	if f.list == nil {
		return f.atom
	}
	words := make([]string, len(f.list))
	for i, part := range f.list {
		words[i] = part.String()
	}
	return strings.Join(words, " ")
}

var token = regexp.MustCompile(`;.*|#?"[^"\\\n]*"|[\w*-]+|\S`)

func parse(text string) ([]form, error) {
	stack := [][]form{nil}
	for _, t := range token.FindAllString(text, -1) {
		top := len(stack) - 1
		switch {
		case t[0] == ';':
		case t == "(":
			stack = append(stack, []form{})
		case t == ")" && top > 0:
			stack[top-1] = append(stack[top-1], form{list: stack[top]})
			stack = stack[:top]
		case len(t) == 1 && (t[0] < '0' || t[0] > '9'):
			return nil, errors.New("stray " + t)
		default:
			stack[top] = append(stack[top], form{atom: strings.Trim(strings.TrimPrefix(t, "#"), `"`)})
		}
	}
	if len(stack) != 1 {
		return nil, errors.New("a list is not closed")
	}
	return stack[0], nil
}
