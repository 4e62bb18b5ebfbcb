// Package vectors embeds the conformance vectors, so that a test binary can run
// away from the source tree. Package internal/test/conformance reads them.
package vectors

import "embed"

// Files holds one TOML file for each tree.
//
//go:embed *.toml
var Files embed.FS
