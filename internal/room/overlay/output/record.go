package output

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"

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

// Save writes the record of a store, without the files that have changed or gone.
func (r *Record) Save(store string) error {
	maps.DeleteFunc(r.Files, func(canonical, _ string) bool { return !r.has(canonical) })
	r.Version = recordVersion
	text, _ := json.Marshal(r) // a record has only plain values
	return atomicfile.ReplacePath(store+recordSuffix, 0o600, atomicfile.Bytes(text))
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
