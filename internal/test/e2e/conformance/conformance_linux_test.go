package conformance

import (
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/test/conformance"
	. "github.com/contain/contain/internal/test/e2e/harness"
	"github.com/contain/contain/internal/test/landlocktest"
	"github.com/contain/contain/launcher"
)

// A setting is a mode, with or without a host name in the grant.
type setting struct {
	mode  launcher.Mode
	named bool
	// InView lets --fast use the mount view, which this host has.
	inView bool
}

// seesOpens reports whether the authorizer is asked about opens that only read.
func (s setting) seesOpens() bool {
	return s.mode != launcher.ModeKernelOnly && (s.mode != launcher.ModeFast || s.named && !s.inView)
}

func (s setting) grant(specs []string) []string {
	if s.named {
		return append(slices.Clone(specs), "net:connect:granted.test:443")
	}
	return specs
}

func (s setting) flags(specs []string) (flags []string) {
	if s.mode == launcher.ModeFast || s.mode == launcher.ModeKernelOnly {
		flags = append(flags, "--"+string(s.mode))
	}
	if s.mode == launcher.ModeFast && !s.inView {
		flags = append(flags, NoView)
	}
	for _, spec := range s.grant(specs) {
		flags = append(flags, "--grant="+spec)
	}
	return flags
}

func inEverySetting(t *testing.T, test func(*testing.T, setting)) {
	t.Parallel()
	for _, mode := range []launcher.Mode{
		launcher.ModeDefault, launcher.ModeFast, launcher.ModeKernelOnly, launcher.ModeLearn,
	} {
		t.Run(string(mode)+"/plain", func(t *testing.T) { t.Parallel(); test(t, setting{mode: mode}) })
		t.Run(string(mode)+"/named", func(t *testing.T) { t.Parallel(); test(t, setting{mode: mode, named: true}) })
	}
	t.Run("view", func(t *testing.T) {
		NewViewFixture(t)
		test(t, setting{mode: launcher.ModeFast, named: true, inView: true})
	})
}

// attempt runs the probe with only these specs, and records everything.
func (s setting) attempt(f *Fixture, specs []string, searchPath string, steps ...any) Result {
	return f.ContainOnly(append(s.flags(specs), "--audit-all")...).Env("PATH=" + searchPath).With(func(cmd *exec.Cmd) {
		if s.mode == launcher.ModeLearn {
			cmd.Args = slices.Insert(cmd.Args, 1, "learn")
		}
	}).Probe(steps...)
}

// check runs contain check. That subcommand has no flag for learn mode, so in that mode this test binary calls the Go
// API instead.
func (s setting) check(f *Fixture, specs []string, searchPath string, question ...string) Result {
	asker := f.Outside().Env("PATH=" + searchPath)
	if s.mode != launcher.ModeLearn {
		return asker.Run(slices.Concat([]string{ContainPath, "check", "--json"}, s.flags(specs),
			[]string{"--"}, question)...)
	}
	self, err := os.Executable()
	require.NoError(f.T, err)
	return asker.Env(learningCheck + "=" + strings.Join(s.grant(specs), "\n")).
		Run(append([]string{self}, question...)...)
}

const learningCheck = "CONTAIN_TEST_LEARNING_CHECK"

func init() {
	specs, isAsked := os.LookupEnv(learningCheck)
	if !isAsked {
		return
	}
	g := grant.MustParse(strings.FieldsFunc(specs, func(r rune) bool { return r == '\n' })...)
	cmd := &launcher.Cmd{Grant: g, Profiles: []launcher.Profile{launcher.SystemProfile()}, Mode: launcher.ModeLearn}
	records, err := cmd.Check(esauth.Operation(os.Args[1]), os.Args[2:]...)
	if err != nil {
		log.Fatal(err)
	}
	_ = json.NewEncoder(os.Stdout).Encode(records[0])
	os.Exit(0)
}

// verdict returns the answer of a check, which its exit status must match.
func verdict(r Result) esauth.Policy {
	r.T.Helper()
	var answer esauth.Record
	require.NoError(r.T, json.Unmarshal([]byte(r.Stdout), &answer), "%v", r)
	assert.Equal(r.T, answer.Policy.Decision == esauth.Deny, r.Status == 1, "%v", r)
	return answer.Policy
}

func holder(r Result, op esauth.Operation) string {
	r.T.Helper()
	var holders map[esauth.Operation]string
	require.NotEmpty(r.T, r.Records, "%v", r)
	require.NoError(r.T, json.Unmarshal(r.Records[0].HeldBy, &holders))
	require.Contains(r.T, holders, op)
	return holders[op]
}

// The Endpoint Security source runs the same vectors, in its own package.
func TestConformanceVectors(t *testing.T) {
	vectors, err := conformance.Load()
	require.NoError(t, err)
	require.NotEmpty(t, vectors)
	inEverySetting(t, func(t *testing.T, s setting) {
		for _, v := range vectors {
			if v.Guards == nil {
				t.Run(v.Name, func(t *testing.T) { s.conforms(NewFixture(t), v) })
			} else if s.mode == launcher.ModeDefault || s.mode == launcher.ModeFast { // the others enforce no guard
				t.Run(v.Name, func(t *testing.T) { s.conformsUnderGuards(NewFixture(t), v) })
			}
		}
	})
}

// conforms checks that contain check, held_by and a real run agree with one another and with the vector.
func (s setting) conforms(f *Fixture, v conformance.Vector) {
	t, tree := f.T, f.Mkdir(f.Root+"/tree")
	v, err := v.Plant(tree)
	require.NoError(t, err)
	assertUnchanged := f.ExpectUnchanged(tree)
	checked := s.check(f, v.Grant, v.SearchPath, questionFor(v)...)
	r := s.attempt(f, v.Grant, v.SearchPath, probeSteps(v)...)

	isListed := func(spec string) bool { return strings.HasPrefix(spec, "exec:a") }
	if s.mode == launcher.ModeKernelOnly && (s.named || slices.ContainsFunc(v.Grant, isListed)) {
		assert.Contains(t, checked.Exits(125).Stderr, "needs the authorizer")
		assert.Contains(t, r.Exits(125).Stderr, "needs the authorizer")
		return
	}

	holder, verdict := holder(r, v.Operation()), verdict(checked)
	assert.Equal(t, s.verdictOn(v, holder), verdict.Decision, "held by %s: %s", holder, verdict.Reason)

	// An operation has several calls, and a mode may refuse some of them. Then it must say so.
	happened := r.Status == 0 || r.Answer() == "ECONNREFUSED" // it reached the socket, on which nothing listens
	switch {
	case verdict.Decision == esauth.NotGoverned && s.mode == launcher.ModeFast &&
		(v.Action == "readlink" || v.Action == "chdir"):
		assert.Contains(t, verdict.Reason, v.Action)
		assert.False(t, happened, "%v", r)
	case s.mode == launcher.ModeKernelOnly && v.Action == "chown":
		assert.Contains(t, verdict.Reason, "changing owners")
		assert.False(t, happened, "%v", r)
	case s.mode == launcher.ModeKernelOnly && v.Action == "truncate" && landlocktest.ABI() < landlock.Truncate:
		assert.Contains(t, r.Stderr, "truncate by path")
		assert.False(t, happened, "%v", r)
	default:
		assert.Equal(t, verdict.Decision != esauth.Deny, happened, "check says %s: %v", verdict.Decision, r)
	}
	if !happened {
		r.Exits(1)
		assertUnchanged()
	}

	decisions := r.Decisions(string(v.Operation()), v.Object)
	isAsked := map[string]bool{"read": s.seesOpens(), "list": s.seesOpens(), "getattr": s.mode != launcher.ModeFast}
	isExplained := s.inView && !happened // what is allowed there never leaves the kernel
	if asked, differs := isAsked[v.Action]; s.mode == launcher.ModeKernelOnly || differs && !asked && !isExplained {
		assert.Empty(t, decisions)
		assert.NotEqual(t, "authorizer", holder)
		return
	}
	require.NotEmpty(t, decisions, "no %s of %s is recorded: %v", v.Operation(), v.Object, r)
	assert.EqualValues(t, v.Decision, decisions[0].Policy.Decision, "%+v", decisions[0])
	assert.Equal(t, !happened, decisions[0].Enforcement.Outcome == "blocked", "%+v", decisions[0])
}

func (s setting) conformsUnderGuards(f *Fixture, v conformance.Vector) {
	tree := f.Mkdir(f.Root + "/tree")
	v, err := v.Plant(tree)
	require.NoError(f.T, err)
	flags := s.flags(v.Grant)
	for _, g := range v.Guards {
		flags = append(flags, "--"+string(g.Kind)+"="+string(g.Pattern))
	}
	assertUnchanged := f.ExpectUnchanged(tree)
	assert.Equal(f.T, v.Decision,
		verdict(f.Subcommand(slices.Concat([]string{"check", "--json"}, flags, questionFor(v))...)).Decision)
	r := f.ContainOnly(flags...).Probe(probeSteps(v)...)
	if v.Decision == esauth.Allow {
		r.Succeeds()
		return
	}
	assert.NotEmpty(f.T, r.Exits(1).Blocked(string(v.Operation()), v.Object).Policy.Guard)
	assertUnchanged()
}

// verdictOn is what check must say of a vector.
func (s setting) verdictOn(v conformance.Vector, holder string) esauth.Decision {
	countsLinks := s.mode != launcher.ModeKernelOnly && (v.Action != "read" || s.seesOpens())
	switch {
	case s.mode == launcher.ModeKernelOnly && slices.Contains([]string{"bind", "connect", "pty"}, v.Action):
		return esauth.Deny // closed outright
	case v.Decision == esauth.Deny && (holder == "nobody" || v.Needs == "links" && !countsLinks):
		return esauth.NotGoverned
	}
	return v.Decision
}

func questionFor(v conformance.Vector) []string {
	op := string(v.Operation())
	switch v.Action {
	case "rename", "link":
		return []string{op, v.Path, v.To}
	case "bind":
		return []string{"listen", v.Path}
	case "pty":
		return []string{"write", v.Path}
	case "exec":
		// Check finds the program by argv[0], so one that goes by another's name is given by its path.
		if v.Path == v.SearchPath+"/"+v.Argv[0] {
			return append([]string{op}, v.Argv...)
		}
		return append([]string{op, v.Path}, v.Argv[1:]...)
	}
	return []string{op, v.Path}
}

func probeSteps(v conformance.Vector) []any {
	switch v.Action {
	case "write", "create":
		return []any{v.Action, v.Path, "new"}
	case "chmod", "utimes":
		return []any{v.Action, v.Path, 0o600}
	case "rename", "link":
		return []any{v.Action, v.Path, v.To}
	case "getattr":
		return []any{"stat", v.Path}
	case "connect":
		return []any{"dial-unix", v.Path}
	case "bind":
		return []any{"syscall", unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM, 0, "then", "bind", "@1", v.Path}
	case "pty":
		return []any{"tty-open", v.Path}
	case "exec":
		steps := []any{"exec-as", v.Path}
		for _, word := range v.Argv {
			steps = append(steps, word)
		}
		return steps
	}
	return []any{v.Action, v.Path}
}
