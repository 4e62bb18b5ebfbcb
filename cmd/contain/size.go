package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// byteSize is a flag's value such as 200M or 1.5GiB. Its units are powers of 1,024.
type byteSize int64

func (s *byteSize) String() string { return strconv.FormatInt(int64(*s), 10) }
func (s *byteSize) Type() string   { return "size" }

func (s *byteSize) Set(text string) error {
	found := regexp.MustCompile(`^(\d{1,12}(?:\.\d+)?) ?(?:([KMGT])I?)?B?$`).FindStringSubmatch(strings.ToUpper(text))
	if found == nil {
		return errors.New("a size is a number with K, M, G or T, such as 500M")
	}
	bytes, _ := strconv.ParseFloat(found[1], 64)
	if found[2] != "" {
		bytes *= float64(int64(1) << (10 * (1 + strings.Index("KMGT", found[2]))))
	}
	if bytes < 1 || bytes > 1<<60 {
		return errors.New("a size is from 1 byte to a million T")
	}
	*s = byteSize(bytes)
	return nil
}
