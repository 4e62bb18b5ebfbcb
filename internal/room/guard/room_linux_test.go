package guard

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/test/jobtest"
)

// guarded returns a request whose working directory is a writable tree.
func guarded(t *testing.T, top string, mode plan.Mode, lists Lists, others ...job.Settings) *job.Request {
	s := new(Settings)
	s.Add(lists, 1, job.Typed)
	req := jobtest.Request(t, mode, append(others, s)...)
	req.Dir = job.Text(top)
	return jobtest.Grant(req, "fs:rw:"+top)
}

var hiding = Lists{Hide: []string{"*.key"}}

func on(t *testing.T, name string) *event.Event { return &event.Event{Object: jobtest.Find(t, name)} }

func errnoOf(t *testing.T, j *job.Job, op esauth.Operation, name string) unix.Errno {
	return jobtest.Perform(j, op, on(t, name), func() error { return nil })
}

func question(j *job.Job, op esauth.Operation, e *event.Event) esauth.Policy {
	return esauth.NewAuthorizer("").Evaluate(j.Session, op, e).Policy
}

func TestVetoGivesAnErrnoAndAFlag(t *testing.T) {
	top := jobtest.Tree(t, "a.key kept open")
	lists := Lists{Hide: hiding.Hide, Protect: []string{"kept"}}
	j := jobtest.MustPrepare(t, guarded(t, top, plan.Default, lists), nil)
	for _, c := range []struct {
		op   esauth.Operation
		name string
		want unix.Errno
	}{
		{esauth.Read, "a.key", unix.ENOENT}, {esauth.Write, "a.key", unix.ENOENT},
		{esauth.Delete, "a.key", unix.EACCES},
		{esauth.Read, "kept", 0}, {esauth.Write, "kept", unix.EACCES}, {esauth.MetadataWrite, "kept", unix.EACCES},
		{esauth.Create, "kept", unix.EEXIST}, {esauth.Write, "open", 0},
	} {
		assert.Equal(t, c.want, errnoOf(t, j, c.op, top+"/"+c.name), "%v", c)
	}
	denial := question(j, esauth.Write, on(t, top+"/kept"))
	assert.Equal(t, []string{"--unguard", top + "/kept"}, denial.Flags)
	assert.Equal(t, j.StartRecord().Guards[1], denial.Guard)

	child := jobtest.MustPrepare(t, guarded(t, top, plan.Default, Lists{Unguard: []string{"kept"}}), j)
	assert.Contains(t, jobtest.Warnings(child), "--unguard has no effect")
	assert.Equal(t, unix.EACCES, errnoOf(t, child, esauth.Write, top+"/kept"))
	assert.Equal(t, j.ID, child.StartRecord().Guards[0].Session)
}

func TestNoFlagReachesAReservedDirectory(t *testing.T) {
	top := jobtest.Tree(t, "own/profile own/journals/log")
	inMode := func(mode plan.Mode) *job.Job {
		req := guarded(t, top, mode, Lists{Unguard: []string{"own"}})
		req.Reserved, req.Unreadable = job.Texts{top + "/own"}, job.Texts{top + "/own/journals"}
		return jobtest.MustPrepare(t, req, nil)
	}
	j := inMode(plan.Default)
	assert.Zero(t, errnoOf(t, j, esauth.Read, top+"/own/profile"))
	assert.Equal(t, unix.EACCES, errnoOf(t, j, esauth.Write, top+"/own/profile"))
	assert.Equal(t, unix.ENOENT, errnoOf(t, j, esauth.Read, top+"/own/journals/log"))
	denial := question(j, esauth.Write, on(t, top+"/own/profile"))
	assert.Equal(t, reservedReason, denial.Reason)
	assert.Empty(t, denial.Flags)
	assert.Contains(t, jobtest.Warnings(inMode(plan.KernelOnly)), "the command can change "+top+"/own")
}

func TestOnlyAChangeThatIsMadeGivesTheSessionAHiddenName(t *testing.T) {
	top := jobtest.Tree(t, "plain")
	j := jobtest.MustPrepare(t, guarded(t, top, plan.Default, hiding), nil)
	move := &event.Event{Object: jobtest.Find(t, top+"/plain"), Second: jobtest.Find(t, top+"/asked.key")}
	require.Equal(t, esauth.Allow, question(j, esauth.Rename, move).Decision)
	require.NoError(t, os.Rename(top+"/plain", top+"/asked.key"))
	assert.Equal(t, unix.ENOENT, errnoOf(t, j, esauth.Read, top+"/asked.key"), "a question changes nothing")

	for name, c := range map[string]struct {
		result error
		want   unix.Errno
	}{"/made.key": {nil, 0}, "/raced.key": {unix.EEXIST, unix.ENOENT}} {
		e := on(t, top+name)
		require.Zero(t, jobtest.Perform(j, esauth.Create, e, func() error {
			require.NoError(t, os.WriteFile(top+name, nil, 0o600))
			return c.result
		}))
		assert.True(t, e.MustCreate)
		assert.Equal(t, c.want, errnoOf(t, j, esauth.Read, top+name), name)
	}
}

func TestFileThatIsJudgedByItsContentsEntersAGitDirectoryAsACopy(t *testing.T) {
	for _, outer := range []plan.Mode{plan.Default, plan.Learn} {
		top := jobtest.Tree(t, "bare/objects/ bare/refs/")
		config := top + "/bare/config"
		require.NoError(t, os.WriteFile(config, []byte("[user]\nname = a\n"), 0o644))
		writer, err := os.OpenFile(config, os.O_WRONLY|os.O_APPEND, 0)
		require.NoError(t, err)
		defer writer.Close()

		parent := jobtest.MustPrepare(t, guarded(t, top, outer, Lists{}), nil)
		j := jobtest.MustPrepare(t, guarded(t, top, plan.Default, Lists{ProtectGit: true}), parent)
		if outer == plan.Learn { // it lets through what its own rules deny
			esauth.HooksOf(parent.Session).Vetoes = []esauth.Veto{refuseAll{}}
		}
		complete := func() error { return os.WriteFile(top+"/bare/HEAD", nil, 0o644) }
		require.Zero(t, jobtest.Perform(j, esauth.Create, on(t, top+"/bare/HEAD"), complete))
		_, err = writer.WriteString("[core]\npager = decoy\n")
		require.NoError(t, err)
		text, err := os.ReadFile(config)
		require.NoError(t, err)
		assert.Equal(t, "[user]\nname = a\n", string(text), outer)
	}
}

// These jobs have no overlay room, as those on a Mac have no layer.
func TestWithoutALayerHoldProtectsAndMaskHides(t *testing.T) {
	top := jobtest.Tree(t, ".env sub/.env.local hook plain .git/config .git/index")
	require.NoError(t, os.WriteFile(top+"/sub/.env.local", []byte("PORT=80\n"), 0o644))
	require.NoError(t, os.WriteFile(top+"/.git/config", []byte("[user]\nname = a\n"), 0o644))
	lists := Lists{Hold: []string{"./hook"}, HideDotenv: true, ProtectGit: true}
	j := jobtest.MustPrepare(t, guarded(t, top, plan.Default, lists), nil)
	for name, want := range map[string]struct{ read, write unix.Errno }{
		".env": {unix.ENOENT, unix.EACCES}, "sub/.env.local": {0, unix.EACCES}, "hook": {0, unix.EACCES},
		".git/config": {0, unix.EACCES}, ".git/index": {}, "plain": {},
	} {
		assert.Equal(t, want.read, errnoOf(t, j, esauth.Read, top+"/"+name), name)
		assert.Equal(t, want.write, errnoOf(t, j, esauth.Write, top+"/"+name), name)
	}
	assert.Equal(t, []string{"--unguard", top + "/hook"}, question(j, esauth.Write, on(t, top+"/hook")).Flags)

	onMac, err := jobtest.PrepareIn(t, guarded(t, top, plan.Default, lists), jobtest.OnMac)
	require.NoError(t, err)
	assert.Contains(t, jobtest.Warnings(onMac), "what would be held is protected, and what would be masked is hidden")
}

type refuseAll struct{}

func (refuseAll) Judge(esauth.Operation, *event.Event) *esauth.Refusal { return new(esauth.Refusal) }

func TestNothingIsGuardedInTheSessionsTemporaryDirectory(t *testing.T) {
	top := jobtest.Tree(t, "tmp/")
	parent := jobtest.MustPrepare(t, guarded(t, top, plan.Default, Lists{}), nil)
	for _, outer := range []*job.Job{nil, parent} {
		req := guarded(t, top, plan.Default, Lists{Protect: []string{"*.lock"}})
		req.TempDir, req.TempBase = true, job.Text(top+"/tmp") // the grant covers it already
		j := jobtest.MustPrepare(t, req, outer)
		assert.Zero(t, errnoOf(t, j, esauth.Create, j.TempDir+"/a.lock"))
		assert.Equal(t, unix.EACCES, errnoOf(t, j, esauth.Create, top+"/tmp/a.lock"))
	}
}

func TestGuardsNeedWhatTheyCouldRefuse(t *testing.T) {
	top := jobtest.Tree(t, "")
	dotenv, holding, protecting := Lists{HideDotenv: true}, Lists{Hold: []string{"a"}}, Lists{Protect: []string{"a"}}
	for _, c := range []struct {
		lists            Lists
		mounted, without string
	}{{protecting, "", ""}, {dotenv, "fdsl", "fdsl"}, {holding, "fdsl", "fdsl"}, {hiding, "fdsl", "fdsl"}} {
		mounted := jobtest.MustPrepare(t, guarded(t, top, plan.Fast, c.lists, jobtest.Mounted{}), nil)
		assert.Equal(t, c.mounted, jobtest.TrappedReads(mounted))
		assert.True(t, mounted.Plan.Performs.Changes)
		assert.Equal(t, c.mounted != "", mounted.Plan.Performs.Reads)
		without := jobtest.MustPrepare(t, guarded(t, top, plan.Fast, c.lists), nil)
		assert.Equal(t, c.without, jobtest.TrappedReads(without))
		_, err := jobtest.Prepare(t, guarded(t, top, plan.KernelOnly, c.lists), nil)
		assert.ErrorContains(t, err, "guards need the authorizer")
	}
	parent := jobtest.MustPrepare(t, guarded(t, top, plan.Fast, protecting, jobtest.Mounted{}), nil)
	for _, lists := range []Lists{hiding, dotenv, holding} {
		_, err := jobtest.Prepare(t, guarded(t, top, plan.Default, lists), parent)
		assert.ErrorContains(t, err, "nothing can be hidden, held or masked")
	}
	j, err := jobtest.PrepareIn(t, guarded(t, top, plan.Default, hiding), jobtest.OnMac)
	require.NoError(t, err)
	assert.Contains(t, jobtest.Warnings(j), "a hidden file is refused and does not look absent")
}

func TestGuardIsLiftedOnlyOnceTheChangeIsApplied(t *testing.T) {
	top := jobtest.Tree(t, "a.key")
	j := jobtest.MustPrepare(t, guarded(t, top, plan.Default, hiding), nil)
	apply, err := j.Hooks.Restrict(nil, []string{"a.key"}, nil)
	require.NoError(t, err)
	assert.Equal(t, unix.ENOENT, errnoOf(t, j, esauth.Read, top+"/a.key"))
	apply()
	assert.Zero(t, errnoOf(t, j, esauth.Read, top+"/a.key"))

	_, err = jobtest.MustPrepare(t, guarded(t, top, plan.Default, Lists{}), nil).Hooks.Restrict(nil, []string{"a"}, nil)
	assert.ErrorContains(t, err, "no guard to lift")
}
