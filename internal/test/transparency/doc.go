// Package transparency runs test suites from Go and CPython inside a sufficient
// grant and outside, and compares them test by test. Run it as root, with
// `make test-transparency`.
package transparency
