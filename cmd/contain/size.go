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

func parseFloat(text string) (float64, error) { return strconv.ParseFloat(text, 64) }

// positive returns a flag's setter for a limit. It refuses zero, which would mean no limit.
func positive[T int | float64](limit *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*limit, err = parse(text)
		if err != nil || *limit <= 0 || math.IsNaN(float64(*limit)) {
			return errors.New("it must be a number above 0, and a whole one for processes")
		}
		return nil
	}
}
