// Package children moves each program that a command starts to a narrower session, before its first instruction.
//
// Only a process itself can take on a Landlock layer. So the new image is made to do that: a system call instruction
// is written at its entry point, stepped over, and removed again.
package children
