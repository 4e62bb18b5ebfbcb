package journal

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// quote returns a word for the shell that stays on one line, whatever bytes the path has.
func quote(path string) string {
	if !strings.ContainsAny(path, " \n") && strings.ToValidUTF8(path, "") == path {
		return path
	}
	return `"$(printf '` + strings.NewReplacer("\n", `\n`, "\xff", `\377`, "\xfe", `\376`).Replace(path) + `')"`
}

func sqlCommand(steps ...string) string {
	return `python3 -SI sql.py "` + strings.Join(steps, `" "`) + `"`
}

// list returns the paths of one type beneath a directory of the project, in order.
func (w *world) list(dir string, kind fs.FileMode) (paths []string) {
	require.NoError(w.T, filepath.WalkDir(w.Path(dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == kind {
			paths = append(paths, strings.TrimPrefix(path, w.Project+"/"))
		}
		return err
	}))
	return paths
}

// someFile returns a regular file, or a free name if the directory has none. It prefers a file that has a token, so
// that the actors often meet.
func (w *world) someFile(dir string) string {
	files := w.list(dir, 0)
	if files == nil {
		return w.freeName(dir)
	}
	written := slices.DeleteFunc(slices.Clone(files), func(path string) bool {
		return !tokenPattern.MatchString(w.Read(path))
	})
	if len(written) > 0 && w.oneIn(2) {
		files = written
	}
	return pick(w, files...)
}

// freeName returns a path that does not exist. The names are few, so that one actor takes a name that another has left.
func (w *world) freeName(dir string) string {
	parent := pick(w, w.list(dir, fs.ModeDir)...)
	if path := parent + "/" + pick(w, "a", "b", "c", "d", "e"); !exists(w.Path(path)) {
		return path
	}
	return fmt.Sprint(parent, "/n", len(w.history), "-", w.random.IntN(1000))
}

func appendTo(file, token string) string { return "echo " + token + " >>" + quote(file) }

func saveByRename(file, token string) string { return "sed -i '$a " + token + "' " + quote(file) }

func commit(a *actor, token string) string {
	return fmt.Sprintf("git add -A; git -c user.name=%s commit -qm %s --allow-empty", a.name, token)
}

// work returns a line that changes the project.
func (w *world) work(a *actor) string {
	dir := pick(w, "src", "src", "src", "churn")
	file, free, token := w.someFile(dir), w.freeName(dir), w.newToken(a)
	insert := "insert into t values('" + token + "')"
	lines := []string{
		appendTo(file, token), appendTo(file, token), appendTo(free, token), saveByRename(file, token),
		saveByRename(file, token), commit(a, token), commit(a, token), "git add -A",
		appendTo(w.someFile("src"), token) + "; git stash -qm " + w.newToken(a) + "; mkdir -p src",
		"mv " + quote(file) + " " + quote(free), "rm " + quote(file), "chmod " + pick(w, "600 ", "755 ") + quote(file),
		sqlCommand(insert), sqlCommand(insert, "crash"),
	}
	if a == w.human {
		return pick(w, append(lines, appendTo(file, token), appendTo(file, token), saveByRename(file, token),
			"git gc -q", sqlCommand("select count(*) from t"))...)
	}
	churn := fmt.Sprintf("(cd churn; $P churn %d 60)", w.random.IntN(1000))
	subdir := quote(pick(w, append(w.list(dir, fs.ModeDir)[1:], file)...))
	return pick(w, append(lines, churn, churn, churn,
		"echo "+token+" >"+quote(file), "mv "+quote(file)+" "+quote(w.someFile(dir)),
		"mv "+subdir+" "+quote(free), "mv "+subdir+" "+quote(free), "rm -r "+subdir,
		"mkdir "+quote(free)+"; "+appendTo(free+"/a", token), ": <>"+quote(file),
		"git "+pick(w, "branch", "tag")+" "+a.name+"-"+strconv.Itoa(len(w.history)), "git gc -q",
		"git stash drop -q", `[ "$(git log -1 --format=%an)" != `+a.name+" ] || git reset -q HEAD~",
		sqlCommand("delete from t where rowid % 2", "vacuum"),
	)...)
}

// holdOrRelease has a session open a file and keep it open, or write to that file once more and close it.
func (w *world) holdOrRelease(s *actor) {
	if s.held != 0 {
		w.do(s, "echo "+w.newToken(s)+" >&7; exec 7>&-")
		s.held = 0
		return
	}
	file := w.someFile("src")
	w.do(s, "exec 7>>"+file+"; echo "+w.newToken(s)+" >&7")
	s.held = inodeOf(w.Fixture, file)
}

// race has the user and a session work at the same moment.
func (w *world) race(s *actor) {
	type write struct{ file, token string }
	writes, lines := map[*actor][]write{}, map[*actor]string{}
	for _, a := range []*actor{s, w.human} {
		var commands []string
		for range 6 {
			file, token := w.someFile("src"), w.newToken(a)
			switch w.random.IntN(8) {
			case 0:
				file = ""
				commands = append(commands, commit(a, token))
			case 1:
				file = "dev.db"
				commands = append(commands, sqlCommand("insert into t values('"+token+"')"))
			default:
				commands = append(commands, pick(w, appendTo, appendTo, saveByRename)(file, token))
			}
			writes[a] = append(writes[a], write{file, token})
		}
		lines[a] = strings.Join(commands, "; ")
	}
	for _, theirs := range writes[s] {
		for _, mine := range writes[w.human] {
			if mine.file == theirs.file && mine.file != "" {
				w.tokens[mine.token].isContested, w.tokens[theirs.token].isContested = true, true
			}
		}
	}
	lines[s] = fmt.Sprintf("(cd churn; $P churn %d 60) & %s; wait", w.random.IntN(1000), lines[s])
	w.note("at once:\n  %s$ %s\n  user$ %s", s.name, lines[s], lines[w.human])
	session, user := s.Begins("%s", lines[s]), w.human.Begins("%s", lines[w.human])
	w.note("%s\n%s", session(), user())
	w.account(w.human)
	w.disturb(s)
	w.disturb(w.human)
}
