package gitstate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// logEntry is one entry of a reflog. An id is "" where git writes zeros.
type logEntry struct {
	old, new    string
	name, email string
	seconds     int
	// zone is the offset from UTC as git prints it, so -800 is eight hours behind.
	zone    int
	message string
}

var signaturePattern = regexp.MustCompile(`^([^<>\n\x00]*) <([^<>\n\x00]*)> (\d{1,16}) ([+-]\d{4})(?:\t([^\n\x00]*))?$`)

// signature returns all of an entry but its ids. It is the value of a stash.
func (e logEntry) signature() string {
	return fmt.Sprintf("%s <%s> %d %+05d\t%s", e.name, e.email, e.seconds, e.zone, e.message)
}

func parseSignature(text string) (e logEntry, isValid bool) {
	fields := signaturePattern.FindStringSubmatch(text)
	if fields == nil {
		return e, false
	}
	e.name, e.email, e.message = fields[1], fields[2], fields[5]
	e.seconds, _ = strconv.Atoi(fields[3]) // the pattern admits only numbers that fit
	e.zone, _ = strconv.Atoi(fields[4])
	return e, true
}

func (r *Repository) zerosIfEmpty(id string) string {
	return cmp.Or(id, strings.Repeat("0", 2*r.idSize))
}

func emptyIfZeros(id string) string {
	if strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

// stashesOf takes the reflog of refs/stash.
func stashesOf(log []logEntry) (stashes records) {
	for _, e := range log {
		if e.new != "" {
			stashes = append(stashes, record{e.new, e.signature()})
		}
	}
	slices.SortStableFunc(stashes, byName)
	return stashes
}

// withStashes returns the reflog of refs/stash after some changes. A stash that returns is placed by its time, and
// among those of the same second by its Place.
func withStashes(log []logEntry, changes []Change) ([]logEntry, error) {
	for _, c := range changes {
		log = slices.DeleteFunc(log, func(e logEntry) bool { return e.new == c.Name || e.new == "" })
	}
	byPlace := func(a, b Change) int { return a.Place - b.Place }
	for _, c := range slices.SortedStableFunc(slices.Values(changes), byPlace) {
		for line := range strings.Lines(c.New) {
			stash, isValid := parseSignature(strings.TrimSuffix(line, "\n"))
			if !isValid {
				return nil, invalid(c)
			}
			stash.new = c.Name
			at := len(log)
			for at > 0 && (log[at-1].seconds > stash.seconds || log[at-1].seconds == stash.seconds && at > c.Place) {
				at--
			}
			log = slices.Insert(log, at, stash)
		}
	}
	previous := ""
	for i := range log {
		log[i].old, previous = previous, log[i].new
	}
	return log, nil
}
