package gitdata

import (
	"bufio"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
)

// maxPacks bounds a search. Git repacks at fifty.
const maxPacks = 1024

// Holds reports whether a repository has a blob with these contents. It compares the blob itself, because someone who
// lacks the contents can still make a file or an index entry with the blob's name.
func Holds(gitDir, contents string) bool {
	objects := CommonDir(gitDir) + "/objects"
	object := fmt.Sprintf("blob %d\x00%s", len(contents), contents)
	short, long := sha1.Sum([]byte(object)), sha256.Sum256([]byte(object))
	indexes := packIndexes(objects + "/pack")
	for _, id := range [][]byte{short[:], long[:]} {
		name := hex.EncodeToString(id)
		if loose, err := readLoose(objects + "/" + name[:2] + "/" + name[2:]); err == nil && string(loose) == object {
			return true
		}
		for _, index := range indexes {
			if packed, err := readPacked(index, id); err == nil && string(packed) == contents {
				return true
			}
		}
	}
	return false
}

func packIndexes(dir string) (indexes []string) {
	entries, _ := os.ReadDir(dir) // a repository need have no packs
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".idx") && len(indexes) < maxPacks {
			indexes = append(indexes, filepath.Join(dir, entry.Name()))
		}
	}
	return indexes
}

// openOwn follows no symlink, which could lead to the objects of another repository.
func openOwn(canonical string) (*os.File, error) {
	o, err := resolve.Find(canonical)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	if o.Path != canonical {
		return nil, os.ErrNotExist
	}
	return gitdir.OpenRegular(o)
}

func readLoose(name string) ([]byte, error) {
	file, err := openOwn(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return inflate(bufio.NewReader(io.LimitReader(file, 2*gitdir.MaxFileSize)))
}

func inflate(from *bufio.Reader) ([]byte, error) {
	r, err := zlib.NewReader(from)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, gitdir.MaxFileSize))
}
