package output

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
)

// Prepare makes a name in a private directory's store look as the user has left its real place, before a run that may
// write an output there. An earlier output that the user has deleted goes, unless it has changed since. A directory
// that the user has made for the output comes. If that fails, the run finds the store as it was.
func Prepare(store, to, name string) {
	root, err := resolve.OpenRoot(store)
	if err != nil {
		return
	}
	defer root.Close()
	place, dir := to+"/"+name, name
	if _, _, err := resolve.LstatEntry(place); errors.Is(err, fs.ErrNotExist) {
		if record := LoadRecord(store); record.hasDelivered(root, to, name) && root.RemoveAll(name) == nil {
			_ = record.Save(store, to)
		}
		dir = path.Dir(name)
	} else if entries, err := gitdata.ReadDir(place); err != nil || len(entries) > 0 {
		return // this may be an input, which must not pass for empty
	}
	if isOwnDir(to + "/" + dir) {
		_ = root.MkdirAll(dir, 0o700)
	}
}

func isOwnDir(canonical string) bool {
	dir, err := resolve.OpenRoot(canonical)
	if err != nil {
		return false
	}
	defer dir.Close()
	return isOwn(dir)
}

func isOwn(dir *os.Root) bool {
	info, err := dir.Stat(".")
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
