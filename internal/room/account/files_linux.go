package account

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/lib/getent"
)

func (r room) Ready() error {
	seccomp.HooksOf(r.Session).Substitute = completedFile
	return nil
}

var (
	passwd = sync.OnceValue(func() string { return completed("passwd", []int{os.Getuid()}) })
	group  = sync.OnceValue(func() string {
		groups, _ := os.Getgroups()
		return completed("group", append(groups, os.Getgid()))
	})
)

// completedFile returns /etc/passwd or /etc/group with this user's own entries added.
// It returns "" if the file lacks no entry that the host knows, and for any other path.
func completedFile(canonical string) string {
	switch canonical {
	case "/etc/passwd":
		return passwd()
	case "/etc/group":
		return group()
	}
	return ""
}

func completed(database string, ids []int) string {
	data, err := os.ReadFile("/etc/" + database)
	listed := map[string]bool{}
	for line := range strings.Lines(string(data)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 {
			listed[fields[2]] = true
		}
	}
	var lacking []string
	for _, id := range ids {
		if number := strconv.Itoa(id); !listed[number] {
			lacking, listed[number] = append(lacking, number), true
		}
	}
	if err != nil || len(lacking) == 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	entries, _ := getent.Run(ctx, nil, append([]string{database}, lacking...)...)
	return withEntries(string(data), database, entries)
}

// withEntries adds the entries that getent printed to the text of a database. It returns "" if there are none.
func withEntries(text, database, entries string) string {
	var added strings.Builder
	for line := range strings.Lines(entries) {
		// Neither a password's hash nor the other members of a group are the session's business.
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), ":"); len(fields) >= 4 {
			fields[1] = "x"
			if database == "group" {
				fields[3] = ""
			}
			added.WriteString(strings.Join(fields, ":") + "\n")
		}
	}
	if added.Len() == 0 {
		return ""
	}
	return strings.TrimSuffix(text, "\n") + "\n" + added.String()
}
