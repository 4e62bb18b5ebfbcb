package supervisor

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/test/jobtest"
)

func TestGrantedTerminalIsRefusedWithoutItsRoom(t *testing.T) {
	for _, rooms := range []job.Rooms{nil, jobtest.Rooms{}} {
		_, err := attachRelay([3]int{-1, -1, -1}, &plan.Plan{Terminal: true}, rooms)
		assert.ErrorContains(t, err, "nothing can give this command a terminal")
	}
}
