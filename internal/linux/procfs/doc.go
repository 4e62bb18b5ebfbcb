// Package procfs reads what Linux publishes about other processes.
package procfs
