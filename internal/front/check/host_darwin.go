package check

import (
	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

func (viewer) Resolve(into *resolve.Object, name operation.Name) error {
	find := resolve.Find
	if name.Lookup&(resolve.Entry|resolve.NoFollow) != 0 {
		find = resolve.FindEntry
	}
	o, err := find(name.UntrustedPath)
	if err == nil {
		*into = *o
	}
	return err
}

// complete undoes what only Linux does for an open.
func (q *question) complete() (release func(), err error) {
	if o := q.Event.Object; o != nil && o.Served {
		q.Event.Object = &q.Object
	}
	return func() {}, nil
}

// getsThrough answers for Seatbelt, which follows the policy but cannot count a file's names.
func (q *question) getsThrough(op esauth.Operation, _ bool) bool {
	if !q.plan.Asks(op) {
		q.Session.Policy.Hardlinks = policy.AllowLinks
	}
	return q.evaluate().Policy.Decision == esauth.Allow
}
