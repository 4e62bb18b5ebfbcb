package limits

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// Limits cap a session and all its descendants. Zero is no limit.
type Limits struct {
	// Memory is in bytes, and Processes counts each thread, as the kernel does.
	Memory    int64   `json:",omitempty"`
	Processes int     `json:",omitempty"`
	CPUs      float64 `json:",omitempty"`
}

// The names of the limits.
const (
	MemoryLimit    = "memory"
	ProcessesLimit = "processes"
	CPUsLimit      = "cpus"
)

// Check refuses limits that no program could run under, or that the kernel cannot take.
func (l Limits) Check() error {
	switch {
	case l.Memory != 0 && l.Memory < 1<<20:
		return errors.New("the memory limit must be at least 1M; a size with no unit is in bytes")
	case l.Processes < 0 || l.Processes > 1<<22:
		return errors.New("the limit on processes must be from 1 to 4194304")
	case l.CPUs != 0 && !(l.CPUs >= 0.01 && l.CPUs <= 1<<16):
		return errors.New("the limit on processors must be from 0.01 to 65536")
	}
	return nil
}

// Or fills in the limits that l lacks.
func (l Limits) Or(other Limits) Limits {
	return Limits{cmp.Or(l.Memory, other.Memory), cmp.Or(l.Processes, other.Processes), cmp.Or(l.CPUs, other.CPUs)}
}

// Lower returns the tighter of each.
func (l Limits) Lower(other Limits) Limits {
	l, other = l.Or(other), other.Or(l)
	return Limits{min(l.Memory, other.Memory), min(l.Processes, other.Processes), min(l.CPUs, other.CPUs)}
}

// Only keeps the limits whose names pass a test.
func (l Limits) Only(test func(name string) bool) (kept Limits) {
	if test(MemoryLimit) {
		kept.Memory = l.Memory
	}
	if test(ProcessesLimit) {
		kept.Processes = l.Processes
	}
	if test(CPUsLimit) {
		kept.CPUs = l.CPUs
	}
	return kept
}

// All yields the name and the value of each limit that is set.
func (l Limits) All(yield func(name, value string) bool) {
	_ = (l.Memory == 0 || yield(MemoryLimit, formatSize(l.Memory))) &&
		(l.Processes == 0 || yield(ProcessesLimit, strconv.Itoa(l.Processes))) &&
		(l.CPUs == 0 || yield(CPUsLimit, strconv.FormatFloat(l.CPUs, 'f', -1, 64)))
}

const sizeUnits = "KMGT"

// ParseSize takes a size such as 200M or 1.5GiB. Its units are powers of 1,024.
func ParseSize(text string) (int64, error) {
	found := regexp.MustCompile(`^(\d{1,12}(?:\.\d+)?) ?(?:([KMGT])I?)?B?$`).FindStringSubmatch(strings.ToUpper(text))
	if found == nil {
		return 0, errors.New("a size is a number with K, M, G or T, such as 500M")
	}
	bytes, _ := strconv.ParseFloat(found[1], 64)
	if found[2] != "" {
		bytes *= float64(int64(1) << (10 * (1 + strings.Index(sizeUnits, found[2]))))
	}
	if bytes < 1 || bytes > 1<<60 {
		return 0, errors.New("a size is from 1 byte to a million T")
	}
	return int64(bytes), nil
}

// formatSize uses the largest unit that loses nothing.
func formatSize(bytes int64) string {
	unit := ""
	for i := 0; i < len(sizeUnits) && bytes%1024 == 0 && bytes > 0; i++ {
		bytes, unit = bytes/1024, sizeUnits[i:i+1]
	}
	return strconv.FormatInt(bytes, 10) + unit
}
