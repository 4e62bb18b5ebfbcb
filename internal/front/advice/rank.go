package advice

import (
	"cmp"
	"slices"

	"github.com/contain/contain/internal/core/resolve"
)

// withoutLooks drops each stat that another denial explains: programs often stat a file and its ancestors before use.
func withoutLooks(denials []*denial) []*denial {
	used := map[string]bool{}
	for _, d := range denials {
		if d.tier == probe {
			continue
		}
		if !IsLook(d.operation) {
			used[d.path] = true
		}
		for dir := d.path; dir != "" && dir != "/" && d.flags != nil; {
			dir = resolve.Dir(dir)
			used[dir] = true
		}
	}
	return slices.DeleteFunc(denials, func(d *denial) bool { return IsLook(d.operation) && used[d.path] })
}

// rank sorts remedies that come the latest first. Within a tier, each process's last denial comes before its others.
func rank(all []*remedy) {
	isLast, pids := map[*remedy]bool{}, map[int]bool{}
	for _, r := range all {
		isLast[r] = !pids[r.process.PID]
		pids[r.process.PID] = true
	}
	place := func(r *remedy) int {
		if isLast[r] {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(all, func(a, b *remedy) int {
		// All reads rank together, or a look at a key that was passed over would come before the read that failed.
		byKind := cmp.Compare(min(a.tier, sensitive), min(b.tier, sensitive))
		return cmp.Or(byKind, cmp.Compare(place(a), place(b)), cmp.Compare(a.tier, b.tier))
	})
}
