package guard

// Notes is what the guards must remember if a change is made. Judging only collects it,
// so that neither a question nor a refused call changes a later answer.
type Notes []func() error

// commit precedes the change, which must not be made if commit fails.
func (n Notes) commit() error {
	for _, note := range n {
		if err := note(); err != nil {
			return err
		}
	}
	return nil
}

func (n *Notes) add(note func()) { n.addFallible(func() error { note(); return nil }) }

func (n *Notes) addFallible(note func() error) {
	if n != nil {
		*n = append(*n, note)
	}
}

// noteOwn notes that a file under a hidden name is to be the session's own.
func (s *Set) noteOwn(f file, notes *Notes) {
	id := f.id(f.path)
	notes.add(func() { s.own.keep(f.path, id) })
}
