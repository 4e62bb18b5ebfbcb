package doctor

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/launcher"
)

// tryWorkingDirectory finds a filesystem on which the kernel refuses what a rule allows. It only opens files.
// There is no trial in a directory that the user cannot read, or that cannot be granted.
func (d *Diagnosis) tryWorkingDirectory() {
	dir, err := os.Getwd()
	if err != nil || resolve.Within(dir, "/proc") {
		return
	}
	paths := readableIn(dir)
	if len(paths) == 0 {
		return
	}
	const script = `for path; do (: <"$path") 2>/dev/null || { echo "$path"; break; }; done`
	_, refused, err := runShell(launcher.ModeKernelOnly, []string{"fs:ro:" + dir}, script, paths...)
	if err == nil && refused != "" {
		err = fmt.Errorf("the grant allows %s, but the kernel refuses it: its rules do not hold on this filesystem, "+
			"as happens on Docker Desktop's shared folders and on eCryptfs; move the project to a local one", refused)
	}
	d.try("the kernel admits what is granted in the working directory", err)
}

// readableIn returns the directory and one of its files, as far as they open outside.
func readableIn(dir string) (paths []string) {
	listing, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer listing.Close()
	entries, _ := listing.ReadDir(100) // without them, the directory alone is tried
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			continue
		}
		if file, err := os.Open(filepath.Join(dir, entry.Name())); err == nil {
			file.Close()
			return []string{dir, file.Name()}
		}
	}
	return []string{dir}
}
