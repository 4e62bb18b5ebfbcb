package recorder

// DenyWatches has each inotify watch fail, as when the user has used them up. The recorder closes the descriptor, which
// must not be inotify's and must never be readable.
func (r *Recorder) DenyWatches(fd int) { r.watcher.descriptor.Store(int32(fd) + 1) }
