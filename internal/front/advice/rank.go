package advice

import (
	"cmp"
	"slices"

	"github.com/contain/contain/internal/core/resolve"
)

// withoutLooks drops each stat that another denial says more about: many programs look at a file and its directories, and then use it.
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

// rank takes remedies that are the latest first. Within a tier, what a process met last comes before what it passed over.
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
		return cmp.Or(cmp.Compare(min(a.tier, sensitive), min(b.tier, sensitive)), cmp.Compare(place(a), place(b)), cmp.Compare(a.tier, b.tier))
	})
}
