// Package view is the second floor on Linux: a mount namespace that has the grant and nothing else.
//
// Its root is a skeleton, served by this process over FUSE, and the granted trees are mounted on that. So
// a read within the grant never leaves the kernel, and a lookup of anything else comes here to be explained.
// This process stays among the host's mounts, and judges every call by the host's paths.
package view

// NoViewSetting is the kind of the setting in which a start record says why --fast has no view.
const NoViewSetting = "no-view"

// Settings can turn the view off. Otherwise --fast tries to build it.
type Settings struct {
	IsOff bool `json:",omitempty"`
}
