// Package seccomp is the authorizer's event source on Linux. It says what becomes
// of each system call, and turns those on files and processes into events.
//
// The package serves package launcher, and cannot be used without it.
package seccomp
