// Package harness is the fixture that the end-to-end tests share. Tests import it with a dot.
//
// A Fixture is one test's directory tree. It makes Runners, which say how to run a command: inside or outside the
// sandbox, and with which flags. A Runner starts a Process, and a finished Process leaves a Result, whose methods are
// the assertions:
//
//	f := NewFixture(t)
//	f.Contain().Probe("read", f.Secret).Answers("ENOENT").Blocked("read", f.Secret)
//
// A helper that only one subject uses belongs in that subject's package.
package harness
