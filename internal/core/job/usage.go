package job

import (
	"runtime"
	"syscall"
	"time"

	"github.com/contain/contain/esauth"
)

// Meter measures this process's descendants, from when it is made.
type Meter struct {
	began  time.Time
	before syscall.Rusage
}

// NewMeter leaves out what a shell had waited for before it became this process.
func NewMeter() Meter {
	m := Meter{began: time.Now()}
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &m.before)
	return m
}

// Read counts those that have been reaped.
func (m Meter) Read() *esauth.Usage {
	var now syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &now)
	seconds := func(from, to syscall.Timeval) float64 { return time.Duration(to.Nano() - from.Nano()).Seconds() }
	return &esauth.Usage{
		WallSeconds: time.Since(m.began).Seconds(), UserSeconds: seconds(m.before.Utime, now.Utime), SystemSeconds: seconds(m.before.Stime, now.Stime),
		PeakMemory: now.Maxrss * MaxrssUnit(),
	}
}

// MaxrssUnit is the bytes in one unit of a Rusage's Maxrss.
func MaxrssUnit() int64 {
	if runtime.GOOS == "darwin" {
		return 1
	}
	return 1 << 10
}
