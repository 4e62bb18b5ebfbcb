package gitdata

import "github.com/contain/contain/internal/core/resolve"

func openWithoutSymlinks(canonical string, flags int) (int, error) {
	return resolve.OpenCanonical(canonical, flags, 0)
}
