// Package spawn starts processes that must set themselves up between clone and
// exec, which package os/exec cannot do and a second Go runtime would do slowly.
//
// A new process shares this one's memory, so it can run no Go code. What it
// does is written down beforehand, as a list of system calls, and a few lines
// of assembly step through the list.
package spawn
