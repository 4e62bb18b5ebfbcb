package children

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/test/jobtest"
)

func prepare(t *testing.T, env ...string) (*job.Job, error) {
	req := jobtest.Request(t, plan.Default, &Settings{Env: env})
	req.NarrowChildren, req.Env = true, job.Texts{"MODE=command", "TOKEN=decoy"}
	return jobtest.Prepare(t, req, nil)
}

func TestProgramsGetTheirOwnVariables(t *testing.T) {
	j, err := prepare(t, "MODE=program", "TOKEN")
	require.NoError(t, err)
	r := &room{job.Base{Job: j}}
	for given, want := range map[string]string{
		"MODE=command TOKEN=decoy OTHER=1": "MODE=program OTHER=1",
		"":                                 "MODE=program",
		"MODE=chosen TOKEN=chosen":         "MODE=chosen",
	} {
		assert.ElementsMatch(t, strings.Fields(want), r.editEnv(strings.Fields(given)), given)
	}
	assert.Contains(t, j.Env, "TOKEN=decoy", "the command keeps its own")
}

func TestVariablesThatAreRefused(t *testing.T) {
	_, err := prepare(t, "A=\x00")
	require.ErrorIs(t, err, job.ErrNUL)
	_, err = prepare(t, "A="+strings.Repeat("a", maxEnv))
	assert.ErrorContains(t, err, "may take 64 KiB")
}

func TestVariablesCountOnlyIfTheProgramsAreNarrowed(t *testing.T) {
	j := jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, &Settings{Env: job.Texts{"A=1"}}), nil)
	assert.Empty(t, j.ChildrenEnv)
}
