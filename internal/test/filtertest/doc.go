// Package filtertest runs compiled filters in an interpreter.
package filtertest
