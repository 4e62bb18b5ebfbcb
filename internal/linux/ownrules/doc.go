// Package ownrules keeps the Landlock rules that programs put on themselves, so that
// those rules also bind the calls that the supervisor makes in their place.
//
// A domain belongs to a thread, but the mark that names it belongs to a process. So a
// thread or child that starts after any thread of its process took on rules is restricted by them too.
package ownrules
