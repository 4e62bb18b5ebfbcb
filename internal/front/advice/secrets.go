package advice

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/settings"
	"github.com/contain/contain/internal/room/guard"
)

// This file tells credentials by their place, their name or their contents. Each list is separated by spaces.

const (
	// settingsTypes are the extensions of files whose contents are worth a look.
	settingsTypes = ".json .yml .yaml .toml .ini .conf .cfg .cnf .xml .properties .txt"

	maxSecretSize = 64 << 10
)

var (
	secretName = settings.Pattern(`(?i)^(id_(rsa|dsa|ecdsa|ed25519)(_sk)?|ssh_host_.*_key|` +
		`.*\.(key|p12|pfx|kdbx|keystore|keytab|tfstate)|` +
		`\.?(.*[._-])?(credentials?|secrets?|tokens?|passwords?)(\.(json|ya?ml|toml|ini|txt|db))?)$`)
	dotenvName = settings.Pattern(`^\.env(\..+)?$`)
	privateKey = settings.Pattern(`PRIVATE KEY( BLOCK)?-----\s|PuTTY-User-Key|AGE-SECRET-KEY-1`)
	// assignment finds a secret that is set to something other than a switch or a placeholder.
	assignment = settings.Pattern(`(?im)^[^#;\n]*(token|passw(or)?d|secret|(api|access|secret)[_-]?key|_auth)` +
		`["']?[ \t]*[:=>][ \t]*["']?[^\s"'<${\[]{6}`)
)

func isDotenv(path string) bool {
	return dotenvName().MatchString(filepath.Base(path)) && !guard.IsExample(path)
}

// isInStore reports whether a path is in a credential store. It goes by the path alone.
func (s *Site) isInStore(path string) bool {
	if s.isInProject(path) { // a project's own .claude or .docker holds settings
		path = "/" + filepath.Base(path)
	}
	return settings.IsInStore(path, s.Home)
}

func (s *Site) isCredential(path string) bool {
	if s.presumed != nil {
		return s.isInStore(path) || secretName().MatchString(filepath.Base(path)) || isDotenv(path)
	}
	return s.isInStore(path) || isSecretFile(path)
}

func isSecretFile(path string) bool {
	name := filepath.Base(path)
	info, err := os.Lstat(path)
	switch {
	case secretName().MatchString(name):
		return true
	case err != nil || !info.Mode().IsRegular():
		return false
	case isDotenv(path):
		return true
	case info.Size() > maxSecretSize || strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/sys/"):
		return false // a read of the kernel's files can block, or take what it reads
	}
	text := readHead(path)
	extension := filepath.Ext(strings.TrimPrefix(name, "."))
	isPlainText := extension == "" && info.Mode()&0o111 == 0 && !strings.Contains(text, "\x00")
	isSettings := isPlainText || isAmong(extension, settingsTypes)
	return privateKey().MatchString(text) || isSettings && (assignment().MatchString(text) || hasLoginInURL(text))
}

func hasLoginInURL(text string) bool {
	hasLogin := func(word string) bool { return strings.Contains(word, "://") && settings.WithoutLogins(word) != word }
	return slices.ContainsFunc(strings.Fields(text), hasLogin)
}

func readHead(path string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW|syscall.O_NOCTTY, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxSecretSize))
	return string(data)
}

// survey is the first of each thing that was found beneath a directory, and that a grant of it would hand over too.
type survey struct {
	credential, dotenv, socket, project string
	isSkipped                           bool
}

// A survey is breadth first, and stops at these.
const (
	maxSurveyed = 2000 // entries
	maxOpened   = 200  // files
	// maxEffort bounds the entries and files of all a report's surveys, since a program could cause any number.
	maxEffort = 50_000
)

func (s *Site) survey(top string) (found survey) {
	if found, isKnown := s.surveys[top]; isKnown {
		return found
	} else if s.effort > maxEffort {
		return survey{isSkipped: true}
	}
	seen, opened := 0, 0
	for queue := []string{top}; len(queue) > 0 && seen < maxSurveyed; queue = queue[1:] {
		for _, entry := range project.Entries(queue[0], maxSurveyed-seen) {
			seen++
			switch path := filepath.Join(queue[0], entry.Name()); {
			case entry.Name() == ".git":
				if queue[0] != top && found.project == "" {
					found.project = queue[0]
				}
			case entry.Type()&fs.ModeSymlink != 0 || isPackages(entry.Name()):
			case isDotenv(path) && !entry.IsDir():
				found.dotenv, found.credential = path, cmp.Or(found.credential, path)
			case s.isInStore(path), entry.Type().IsRegular() && secretName().MatchString(entry.Name()):
				found.credential = cmp.Or(found.credential, path)
			case entry.IsDir():
				queue = append(queue, path)
			case entry.Type()&fs.ModeSocket != 0:
				found.socket = path
			case opened < maxOpened && found.credential == "":
				opened++
				if isSecretFile(path) {
					found.credential = path
				}
			}
		}
	}
	s.surveys[top], s.effort = found, s.effort+seen+opened
	return found
}

// isPackages knows the directories of public packages, whose tests come with keys of no worth.
func isPackages(name string) bool { return isAmong(name, "node_modules site-packages dist-packages") }
