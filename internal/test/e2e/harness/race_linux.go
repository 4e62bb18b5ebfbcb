package harness

import (
	"os"
	"strconv"
	"testing"
)

// RaceRounds divides the full length of a race by CONTAIN_TEST_RACE_DIVISOR. At their full length the races take five
// minutes more.
func RaceRounds(full int) int {
	divisor, err := strconv.Atoi(os.Getenv("CONTAIN_TEST_RACE_DIVISOR"))
	if err != nil {
		divisor = 5
	}
	return full / max(divisor, 1)
}

// UntilRaced repeats a race until the race reports that it saw the outcomes which prove that its two sides overlapped.
// Those outcomes depend on the scheduler. Each run must itself assert that the decoy is safe; a failure is never
// retried.
func UntilRaced(t *testing.T, outcomes string, race func() (seen bool)) {
	t.Helper()
	const tries = 10
	for range tries {
		if race() || t.Failed() {
			return
		}
	}
	t.Fatalf("%s: not seen in %d races", outcomes, tries)
}
