// Package pnpm gives a project its part of the index of pnpm's store. Since pnpm 11 that index is one SQLite database,
// which lists the packages of all the user's projects.
//
// The project's database can be written by a session, so it is read here as plain data, and is never given to SQLite,
// which would run its triggers.
package pnpm

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ShareIndex adds to the database at a name in the project's store the rows of the source that some lockfiles name.
// It keeps every row that is there. It changes nothing if a pnpm has the database open.
func ShareIndex(source string, store *os.Root, name string, lockfiles []byte) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := store.OpenFile(name, os.O_RDWR|os.O_CREATE|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	defer to.Close()
	if err := lockExclusively(to); err != nil {
		return err
	}
	openLog := func() (*os.File, error) { return store.OpenFile(name+"-wal", os.O_RDONLY|unix.O_NONBLOCK, 0) }
	own, err := open(to, openLog)
	if err != nil {
		return err
	}
	added, err := readMissing(from, own, lockfiles)
	if err != nil || len(added) == 0 {
		return err
	}
	all, err := own.withRows(added)
	if err != nil {
		return err
	}
	pages, err := encode(all)
	if err != nil {
		return err
	}
	for _, suffix := range []string{"-wal", "-shm", "-journal"} {
		if err := store.Remove(name + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return overwrite(to, pages)
}

// readMissing returns the rows that the lockfiles name and the project lacks.
func readMissing(from *os.File, own *database, lockfiles []byte) (map[string]*table, error) {
	before, err := from.Stat()
	if err != nil {
		return nil, err
	}
	source, err := open(from, func() (*os.File, error) { return os.Open(from.Name() + "-wal") })
	if err != nil {
		return nil, err
	}
	added, names := map[string]*table{}, namesIn(lockfiles)
	for _, tableName := range []string{"package_index_alias", "package_index"} {
		for _, name := range names {
			for key, load := range source.rows(tableName, name+"\t") {
				// Another project may have got the same tarball from an address with a login in it.
				_, id, _ := strings.Cut(key, "\t")
				isOthers := strings.Contains(id, "://") && !bytes.Contains(lockfiles, []byte(id))
				if isOthers || own.has(tableName, key) {
					continue
				}
				if added[tableName] == nil {
					added[tableName] = &table{sql: source.tables[tableName].sql, rows: map[string][]byte{}}
				}
				row := load()
				added[tableName].rows[key] = row
				// An alias leads from one of a tarball's hashes to the row under another.
				if target, _, _ := strings.Cut(string(column(row, 1)), "\t"); tableName == "package_index_alias" {
					names = append(names, target)
				}
			}
		}
	}
	// A pnpm outside may have moved pages from its log into the database meanwhile.
	if after, err := from.Stat(); err != nil || !after.ModTime().Equal(before.ModTime()) {
		return nil, errors.New("the database is being written")
	}
	return added, errors.Join(source.err, own.err)
}

// namesIn returns what the keys of a lockfile's packages start with: a tarball's hash, or else the package's address.
func namesIn(lockfile []byte) []string {
	names := map[string]bool{}
	for _, pattern := range []string{`integrity: '?([\w+/=-]+)`, `@((?:git\+\w+|git|https?)://\S+?)'?:\s`} {
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(lockfile, -1) {
			names[string(match[1])] = true
		}
	}
	return slices.Collect(maps.Keys(names))
}
