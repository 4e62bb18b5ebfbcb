package gitdata

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/contain/contain/internal/lib/gitdir"
)

// maxPacks bounds a search. Git repacks at fifty.
const maxPacks = 1024

var errTooManyPacks = errors.New("the repository has too many packs")

// Objects is the canonical path of a repository's object directory. Its alternates are not searched.
type Objects string

// Object is a commit, a tree, a blob or a tag.
type Object struct {
	Type     string
	Contents []byte
}

// Holds reports whether a repository has a blob with these contents. It compares the blob itself, because someone who
// lacks the contents can still make a file or an index entry with the blob's name.
func Holds(gitDir, contents string) bool {
	objects := Objects(CommonDir(gitDir) + "/objects")
	stored := fmt.Appendf(nil, "blob %d\x00%s", len(contents), contents)
	short, long := sha1.Sum(stored), sha256.Sum256(stored)
	for _, id := range [][]byte{short[:], long[:]} {
		object, err := objects.Read(hex.EncodeToString(id))
		if err == nil && object.Type == "blob" && string(object.Contents) == contents {
			return true
		}
	}
	return false
}

// Read returns the object that has a hexadecimal id. It fails for an object of more than 4 MiB.
func (o Objects) Read(id string) (object Object, err error) {
	err = o.search(id, func(loose io.Reader) (err error) {
		object, err = readLoose(loose)
		return err
	}, func(p pack, offset int64) (err error) {
		object, err = p.read(offset, maxDeltas)
		return err
	})
	return object, err
}

// Lacks reports whether an object is certainly absent. It answers false if a part of the directory is unreadable.
func (o Objects) Lacks(id string) bool {
	err := o.search(id, func(io.Reader) error { return nil }, func(pack, int64) error { return nil })
	return err == errNoObject
}

// search offers each copy of an object to a callback, until one succeeds.
func (o Objects) search(id string, loose func(io.Reader) error, packed func(pack, int64) error) error {
	rawID, err := hex.DecodeString(id)
	if err != nil || len(rawID) != sha1.Size && len(rawID) != sha256.Size {
		return fmt.Errorf("%q is not an object id", id)
	}
	failure := errNoObject
	succeeded := func(err error) bool {
		if err != nil && err != errNoObject && !errors.Is(err, fs.ErrNotExist) {
			failure = err
		}
		return err == nil
	}
	file, _, err := OpenFile(string(o) + "/" + id[:2] + "/" + id[2:])
	if succeeded(err) {
		defer file.Close()
		if succeeded(loose(file)) {
			return nil
		}
	}
	indexes, err := o.packIndexes()
	succeeded(err)
	for _, index := range indexes {
		if succeeded(searchPack(index, rawID, packed)) {
			return nil
		}
	}
	return failure
}

func (o Objects) packIndexes() (indexes []string, err error) {
	entries, err := ReadDir(string(o) + "/pack")
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".idx") {
			indexes = append(indexes, string(o)+"/pack/"+entry.Name())
		}
	}
	if len(indexes) > maxPacks {
		return indexes[:maxPacks], errTooManyPacks
	}
	return indexes, err
}

func readLoose(file io.Reader) (Object, error) {
	stored, err := inflate(bufio.NewReader(io.LimitReader(file, 2*gitdir.MaxFileSize)))
	header, contents, _ := bytes.Cut(stored, []byte{0})
	kind, _, _ := strings.Cut(string(header), " ")
	return Object{kind, contents}, err
}

func inflate(from *bufio.Reader) ([]byte, error) {
	r, err := zlib.NewReader(from)
	if err != nil {
		return nil, err
	}
	inflated, err := io.ReadAll(io.LimitReader(r, gitdir.MaxFileSize+1))
	if len(inflated) > gitdir.MaxFileSize {
		return nil, errBadObject
	}
	return inflated, err
}
