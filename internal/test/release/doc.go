// Package release tests what users get: the installed files, the packages and the README.
package release
