package endpointsecurity

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/libes"
)

func (f *fixture) governs(p proc) bool { return f.reads(p, "out/file") == denied }

func TestOutsidersAreNotGoverned(t *testing.T) {
	f := newFixture(t, system{isOld: true})
	require.NoError(t, f.connect())
	earlier := f.child(supervisor)
	require.Equal(t, allowed, f.deliver(f.execOf(earlier, "bin/tool", "", "tool")))
	f.govern(f.request())
	f.notify(libes.NotifyFork, supervisor, earlier) // late news of a child from before
	stranger := f.run(f.fork(launchd), wrapperPath, "sandbox-exec")
	command := f.run(f.wrapper(), "bin/command", "command")
	later := f.run(f.fork(supervisor), "bin/tool", "tool")
	namesake := proc{token: libes.Token{PID: command.token.PID, Version: 3}, parent: launchd.token}
	f.decisions()

	for _, p := range []proc{launchd, earlier, stranger, later, namesake} {
		assert.False(t, f.governs(p), "%v", p)
	}
	assert.Empty(t, f.decisions())
	assert.True(t, f.governs(command))
	assert.Equal(t, []int{command.token.PID}, f.source.Members())
}

func TestCommandMustStartAsTheWrapper(t *testing.T) {
	f := newFixture(t, system{})
	f.govern(f.request("exec:full"))
	assert.Equal(t, denied, f.deliver(f.execOf(f.fork(supervisor), "bin/command", "", "command")))
	f.expectFatal("not as /usr/bin/sandbox-exec")
}

func TestOnlyTheWrappersExecIsTheUsersAct(t *testing.T) {
	f := newFixture(t, system{})
	f.govern(f.request())
	wrapper := f.wrapper()
	assert.Equal(t, allowed, f.reads(wrapper, "out/file"), "it loads its own libraries")
	assert.Equal(t, denied, f.deliver(f.execOf(wrapper, "out/file", "", "file")), "the command must be readable")
	command := f.run(wrapper, "bin/command", "command")
	assert.Equal(t, denied, f.deliver(f.execOf(command, "bin/command", "", "command")))
}

func TestStartingTheWrapperAgainEarnsNothing(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request("exec:full", "fs:ro:/usr"))
	assert.True(t, f.governs(f.run(f.fork(command), wrapperPath, "sandbox-exec")))
}

func TestMembershipFollowsForkExecAndExit(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request("exec:full"))
	child := f.fork(command)
	orphan := f.fork(child)
	assert.Equal(t, []int{command.token.PID, child.token.PID, orphan.token.PID}, f.source.Members())

	f.notify(libes.NotifyExit, child, proc{})
	orphan.parent = launchd.token
	assert.True(t, f.governs(orphan))

	m := f.execOf(orphan, "bin/tool", "", "tool")
	require.Equal(t, allowed, f.deliver(m))
	assert.True(t, f.governs(m.other), "before the news of the exec")
	f.notify(libes.NotifyExec, orphan, m.other)
	assert.Equal(t, []int{command.token.PID, orphan.token.PID}, f.source.Members())

	f.notify(libes.NotifyExit, m.other, proc{})
	f.notify(libes.NotifyExit, command, proc{})
	assert.Empty(t, f.source.Members())
	assert.Empty(t, f.source.tree.members)
}

func TestChildHeardBeforeItsFork(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request())
	child := f.child(command)
	assert.True(t, f.governs(child))
	assert.Contains(t, f.source.Members(), child.token.PID)
	f.notify(libes.NotifyExit, child, proc{})
	f.notify(libes.NotifyFork, command, child)
	assert.Equal(t, []int{command.token.PID}, f.source.Members())
}

// The image of a refused exec gets an exit, whether or not its process lives on.
func TestRefusedExec(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request())
	m := f.execOf(command, "bin/tool", "", "tool")
	require.Equal(t, denied, f.deliver(m))
	f.notify(libes.NotifyExit, m.other, proc{})
	assert.Equal(t, []int{command.token.PID}, f.source.Members())

	f.started = func(int) int64 { return 1 }
	assert.Empty(t, f.source.Members(), "the pid is another's now")
	assert.True(t, f.governs(command))
}

func TestChildrenAreNarrowed(t *testing.T) {
	f := newFixture(t, system{})
	req := f.request("exec:full")
	readable := []string{"fs:ro:" + f.path("rw"), "fs:ro:" + f.path("out"), "fs:ro:" + f.path("bin")}
	req.NarrowChildren, req.Children = true, []job.Facets{{Specs: readable}}
	command := f.run(f.start(req), "bin/other", "other")
	assert.Equal(t, allowed, f.reads(command, "ro/file"), "its own exec keeps the grant")
	forked := f.fork(command)
	assert.Equal(t, allowed, f.reads(forked, "ro/file"), "so does a fork")

	tool := f.run(forked, "bin/tool", "tool")
	for _, p := range []proc{tool, f.fork(tool)} {
		assert.Equal(t, allowed, f.reads(p, "rw/file"))
		assert.Equal(t, denied, f.reads(p, "out/file"), "the parent lacks it")
		f.decisions()
		r := f.ruled(f.openOf(p, "ro/file", fRead), denied)
		assert.Equal(t, f.session.Children.ID, r.Session)
		assert.Equal(t, []string{"--children", "fs:ro:" + f.path("ro/file")}, r.Policy.Flags)
		assert.Equal(t, denied, f.deliver(f.openOf(p, "rw/file", fWrite)))
		assert.Equal(t, denied, f.deliver(f.execOf(p, "bin/tool", "", "tool")))
		assert.Equal(t, denied, f.deliver(message{kind: libes.AuthSignal, actor: p, other: command}))
		assert.Equal(t, allowed, f.deliver(message{kind: libes.AuthSignal, actor: command, other: p}))
	}
}

func TestExecThatCannotBeTrusted(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request("exec:full"))
	tool, script := f.path("bin/tool"), f.write("bin/job", "#!"+f.path("bin/tool")+" -a  -b # why\n")
	cut := f.execOf(command, tool, script, tool, "-a", "-b", script)
	cut.truncated = 1
	for name, m := range map[string]message{
		"no arguments":        f.execOf(command, tool, ""),
		"truncated":           cut,
		"other options":       f.execOf(command, tool, script, tool, "-a", "-c", script),
		"another script":      f.execOf(command, tool, script, tool, "-a", "-b", f.path("ro/file")),
		"another interpreter": f.execOf(command, "bin/other", script, tool, "-a", "-b", script),
		"no script argument":  f.execOf(command, tool, script, tool, "-a", "-b"),
	} {
		assert.Equal(t, denied, f.deliver(m), name)
	}
	f.decisions()
	r := f.ruled(f.execOf(command, tool, script, tool, "-a", "-b", "bin/job", "one"), allowed)
	assert.Equal(t, []string{"bin/job", "one"}, r.Observation.Argv)
}

func TestRequestedPathNeedsVersion7(t *testing.T) {
	f := newFixture(t, system{})
	m := f.execOf(f.start(f.request("exec:full")), "bin/tool", "", "tool")
	m.name = "./bin/tool"
	for version, want := range map[uint32]string{6: "", 7: m.name} {
		m.version = version
		assert.Equal(t, want, f.ruled(m, allowed).Observation.Resource.RequestedPath.Value)
	}
}

func TestScriptReachedByARouteThatCanChange(t *testing.T) {
	f := newFixture(t, system{})
	tool, script := f.path("bin/tool"), f.write("bin/job", "#!"+f.path("bin/tool")+"\n")
	require.NoError(t, os.Symlink(script, f.path("rw/job")))
	command := f.start(f.request("exec:allowlist:job"))
	assert.Equal(t, allowed, f.deliver(f.execOf(command, tool, script, tool, script)))
	assert.Equal(t, denied, f.deliver(f.execOf(command, tool, script, tool, "rw/job")))
}

func TestEnvMakesOneHop(t *testing.T) {
	env, err := resolve.Find("/usr/bin/env")
	require.NoError(t, err)
	env.Close()
	for line, options := range map[string][]string{
		"tool": {"tool"}, "tool -x": {"tool", "-x"}, "-S A=b tool -x": {"-S", "A=b", "tool", "-x"},
	} {
		for _, isCommand := range []bool{true, false} {
			t.Run(line, func(t *testing.T) {
				f := newFixture(t, system{})
				script := f.write("bin/job", "#!/usr/bin/env "+line+"\n")
				var p proc
				if isCommand {
					f.govern(f.request("fs:ro:/usr"))
					p = f.wrapper()
				} else {
					p = f.start(f.request("fs:ro:/usr", "exec:allowlist:job"))
				}
				argv := append(append([]string{"/usr/bin/env"}, options...), script)
				p = f.finish(f.execOf(p, env.Path, script, argv...))

				next := []string{"tool", "-x", script}
				if line == "tool" {
					next = []string{"tool", script}
				}
				assert.Equal(t, denied, f.deliver(f.execOf(p, "bin/tool", "", "tool", "-c", "anything")))
				assert.Equal(t, denied, f.deliver(f.execOf(f.fork(p), "bin/tool", "", next...)))
				if !isCommand {
					assert.Equal(t, denied, f.deliver(f.execOf(p, "bin/other", "", next...)))
				}
				p = f.run(p, "bin/tool", next...)
				assert.Equal(t, denied, f.deliver(f.execOf(p, "bin/tool", "", next...)))
			})
		}
	}
}

func TestStubHandsOverToItsProgramAlone(t *testing.T) {
	for stub, behind := range map[string]string{
		"/bin/sh":      "/private/var/select/sh",
		"/usr/bin/git": "/Library/Developer/CommandLineTools/usr/bin/git",
	} {
		t.Run(stub, func(t *testing.T) {
			f := newFixture(t, system{})
			f.find = func(name string) (*resolve.Object, error) {
				if name == behind {
					return resolve.Find(f.path("bin/tool"))
				}
				return nil, os.ErrNotExist
			}
			f.govern(f.request())
			p := f.run(f.wrapper(), "bin/command", "name", "status")
			assert.Equal(t, denied, f.deliver(f.execOf(p, "bin/tool", "", "name", "status")), "it is no stub")
			p.program = stub
			assert.Equal(t, denied, f.deliver(f.execOf(p, "bin/other", "", "name", "status")))
			assert.Equal(t, denied, f.deliver(f.execOf(p, "bin/tool", "", "name", "push")))
			assert.True(t, f.governs(f.run(p, "bin/tool", behind, "status")))
		})
	}
}
