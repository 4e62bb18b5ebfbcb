package recorder

import "time"

// IsToldOutcomes is false, since Endpoint Security is answered before a call is made, and the call may then fail.
const IsToldOutcomes = false

// watcher sees no close on macOS. A file that was opened for writing stays unsettled until the session ends.
type watcher struct{}

func (*watcher) add(*unsettled)    {}
func (*watcher) remove(*unsettled) {}
func (*watcher) drain()            {}
func (*watcher) close()            {}

func (*watcher) wait(limit time.Duration) bool {
	time.Sleep(limit)
	return false
}
