package gitstate

import "slices"

// ForgetDestroyed blanks, in the reflogs of some refs, each commit that is no longer in the repository, since git fsck
// fails on those. It checks only the ids that isSuspect picks, and keeps every entry's time and message.
func (r *Repository) ForgetDestroyed(refs []string, isSuspect func(id string) bool) (hasWritten bool, err error) {
	isDestroyed := func(id string) bool {
		return id != "" && isSuspect(id) && r.Lacks(Change{Key: Key{Kind: Ref}, New: id})
	}
	// The first look takes no lock, since there is nearly never anything to do. If a killed attempt has left lock
	// files, the transaction below clears them.
	locks := r.logLocks(refs...)
	if updates := r.view().logsWithout(refs, isDestroyed); updates == nil && !slices.ContainsFunc(locks, hasOwnMark) {
		return false, nil
	}
	t := r.beginLocked(locks)
	defer t.end()
	v := r.view()
	t.fail(v.stage(t, v.logsWithout(refs, isDestroyed)))
	return true, t.commit()
}

// logsWithout returns an update for each reflog that names an unwanted id. It passes over one that cannot be read.
func (v view) logsWithout(refs []string, isUnwanted func(id string) bool) (updates []update) {
	for _, ref := range refs {
		if v.check(Key{Ref, ref}) != nil {
			continue
		}
		log, _ := v.log(ref)
		isChanged := false
		for i := range log {
			for _, id := range []*string{&log[i].old, &log[i].new} {
				if isUnwanted(*id) {
					*id, isChanged = "", true
				}
			}
		}
		if isChanged {
			updates = append(updates, update{ref: ref, log: log, replacesLog: true})
		}
	}
	return updates
}
