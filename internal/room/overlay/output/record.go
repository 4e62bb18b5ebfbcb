package output

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/atomicfile"
	"github.com/contain/contain/internal/lib/gitdata"
)

const (
	recordVersion = 1
	// recordSuffix puts the record beside a store, and so out of the reach of the sessions that can write the store.
	recordSuffix  = ".outputs.json"
	maxRecordSize = 64 << 20
)

// Record has the real files that earlier copies wrote. The zero value is an empty record.
// If an entry is lost, the only harm is that a later copy does not replace that file.
type Record struct {
	Version int `json:"v"`
	// Files has each file's stamp, by its path.
	Files map[string]string `json:"files"`
}

// LoadRecord returns the record of a private directory's store. It is empty if it cannot be read.
func LoadRecord(store string) *Record {
	file, _, err := gitdata.OpenFile(store + recordSuffix)
	if err != nil {
		return new(Record)
	}
	defer file.Close()
	r := new(Record)
	if json.NewDecoder(io.LimitReader(file, maxRecordSize)).Decode(r) != nil || r.Version != recordVersion {
		return new(Record)
	}
	return r
}

// Save writes the record of a store whose real directory is to. It leaves out a file that has changed or gone, once the
// store no longer has it either.
func (r *Record) Save(store, to string) error {
	maps.DeleteFunc(r.Files, func(canonical, _ string) bool {
		_, _, err := resolve.LstatEntry(store + strings.TrimPrefix(canonical, to))
		return err != nil && !r.has(canonical)
	})
	r.Version = recordVersion
	text, _ := json.Marshal(r) // a record has only plain values
	return atomicfile.ReplacePath(store+recordSuffix, 0o600, atomicfile.Bytes(text))
}

// hasDelivered reports whether a name in a store has files, and each of them is as it was when it was copied.
func (r *Record) hasDelivered(store *os.Root, to, name string) (isSo bool) {
	err := fs.WalkDir(store.FS(), name, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		var ino uint64
		var size, modified int64
		_, scanErr := fmt.Sscan(r.Files[to+"/"+name], &ino, &size, &modified)
		if isSo = err == nil && scanErr == nil && size == info.Size() && modified == info.ModTime().UnixNano(); !isSo {
			return fs.SkipAll
		}
		return nil
	})
	return isSo && err == nil
}

// has reports whether a file is as a copy left it.
func (r *Record) has(canonical string) bool {
	st, _, err := resolve.LstatEntry(canonical)
	return err == nil && r.Files[canonical] == stamp(st)
}

// add looks at the file again, since giving it its name has altered its change time.
func (r *Record) add(canonical string, made resolve.Stat) {
	st, _, err := resolve.LstatEntry(canonical)
	if made.Changed = st.Changed; err != nil || stamp(st) != stamp(made) {
		return
	} else if r.Files == nil {
		r.Files = map[string]string{}
	}
	r.Files[canonical] = stamp(st)
}

func stamp(st resolve.Stat) string { return fmt.Sprint(st.ID.Ino, st.Size, st.Modified, st.Changed) }
