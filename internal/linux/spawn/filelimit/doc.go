// Package filelimit remembers the limit on open files from before package
// syscall raises it. The command must get the original back, because programs
// that use select fail on descriptors past 1024.
package filelimit
