package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/atomicfile"
)

// SaveAdditions adds to the user's settings for a project, and returns their file. Existing text stays as written.
func SaveAdditions(root string, specs, unguard []string) (file string, err error) {
	if file = project.Additions(root); file == "" {
		return "", errors.New("there is no place for the settings; set HOME or XDG_CONFIG_HOME")
	} else if err := project.Check(root); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	dir, err := os.Open(filepath.Dir(file))
	if err != nil {
		return "", err
	}
	defer dir.Close()
	_ = unix.Flock(int(dir.Fd()), unix.LOCK_EX) // some filesystems have no locks
	data, err := readSmall(file)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = fmt.Appendf(nil, "version = %d\n", FormatVersion), nil
	}
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", file, err)
	}
	text := strings.TrimPrefix(string(data), "\ufeff")
	for i, entry := range slices.Concat(specs, unguard) {
		key := "grants"
		if i >= len(specs) {
			key = "unguard"
		} else if strings.HasPrefix(entry, "fs:") {
			key = "optional" // a path that has gone must not stop the project's runs
		}
		if text, err = withEntry(file, text, key, strings.ReplaceAll(entry, "$", "$$")); err != nil {
			return "", err
		}
	}
	if _, err := parse(file, []byte(text)); err != nil {
		return "", err
	} else if len(text) > maxFileSize {
		return "", fmt.Errorf("nothing was saved, since %s would be larger than 1 MiB and could not be read", file)
	}
	return file, atomicfile.ReplacePath(resolve.Canonical(file), 0o600, atomicfile.Bytes([]byte(text)))
}

func withEntry(file, text, key, entry string) (string, error) {
	d, err := parse(file, []byte(text))
	if err != nil {
		return "", err
	} else if !utf8.ValidString(entry) {
		return "", fmt.Errorf("%q cannot be saved, since a profile is UTF-8", entry)
	}
	lists := map[string][]item{"grants": d.grants, "optional": d.optional, "unguard": d.unguard}
	if hasEntry(lists[key], entry) {
		return text, nil
	}
	pair, err := toml.Marshal(map[string]string{"k": entry})
	line := "\n  " + strings.TrimSpace(strings.TrimPrefix(string(pair), "k = ")) + ","
	end, hasKey := d.keyEnds[key]
	if !hasKey {
		return strings.TrimSuffix(text, "\n") + "\n" + key + " = [" + line + "\n]\n", err
	}
	inside := end + strings.IndexByte(text[end:], '[') + 1
	return text[:inside] + line + text[inside:], err
}

// IsSaved reports whether a project's settings have a spec or an exception.
func IsSaved(root, entry string) bool {
	source, err := readSource("", project.Additions(root))
	if err != nil {
		return false
	}
	d := source.document
	return hasEntry(slices.Concat(d.grants, d.optional, d.unguard), strings.ReplaceAll(entry, "$", "$$"))
}

func hasEntry(list []item, text string) bool {
	return slices.ContainsFunc(list, func(entry item) bool { return entry.text == text })
}
