package main

import (
	"errors"
	"math"
	"strconv"

	"github.com/contain/contain/internal/core/policy"
)

// byteSize is a flag's value such as 200M.
type byteSize int64

func (s *byteSize) String() string { return strconv.FormatInt(int64(*s), 10) }
func (s *byteSize) Type() string   { return "size" }

func (s *byteSize) Set(text string) error {
	bytes, err := policy.ParseSize(text)
	*s = byteSize(bytes)
	return err
}

// positive sets a limit, for which zero would mean none.
func positive[T int | float64](limit *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		if *limit, err = parse(text); err != nil || *limit <= 0 || math.IsNaN(float64(*limit)) {
			return errors.New("it must be a number above 0, and a whole one for processes")
		}
		return nil
	}
}
