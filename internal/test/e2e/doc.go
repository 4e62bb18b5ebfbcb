// Package e2e holds the acceptance tests, which run the built contain command on the real kernel. Each package
// beneath it tests one subject, and package harness has the fixture that they share.
//
// The compiled tests also run on a bare system with busybox, so they use only testdata/probe and a POSIX shell.
// Tests named TestTools need real toolchains. CONTAIN_TEST_BIN names a directory that already has contain and probe;
// without it both are built. With CI set, a missing tool or kernel feature is a failure.
package e2e
