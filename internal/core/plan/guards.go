package plan

import (
	"errors"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/room/guard"
)

// planGuards has the supervisor perform what a guard could refuse. Landlock can only add
// rights, so it holds no guard, and a call that was left to it could be raced.
func (p *Plan) planGuards(own *policy.Policy) error {
	guards := own.AllGuards
	switch {
	case len(guards) > 0 && !p.Traps.Any:
		return errors.New("guards need the authorizer, so --hide, --protect and the guard profile cannot go with --kernel-only")
	case guards.Hides() && !p.Traps.SeesFiles():
		return errors.New("nothing can be hidden in this session, since the outermost one runs with --fast and hides nothing; " +
			"leave out --fast there, or hide something there too")
	case guards.Has(guard.Hide) && !p.Traps.Stat:
		return errors.New("--hide cannot be held in this session, since the outermost one runs with --fast and has none; add --no-view there")
	}
	p.Floor.Cedes = landlock.Cession{Changes: own.OrdersChanges(), Reads: guards.Hides(), Lists: guards.Has(guard.Hide)}
	return nil
}

func (p *Plan) describeGuards() {
	if p.Floor.Cedes.Changes {
		p.hold(Authorizer, "the kernel refuses every change that the authorizer does not make itself",
			esauth.Write, esauth.Create, esauth.Delete, esauth.Rename, esauth.Link)
	}
	if p.Floor.Cedes.Reads {
		p.hold(Authorizer, "the authorizer opens every file itself", esauth.Read)
	}
	if p.Floor.Cedes.Lists {
		p.hold(Authorizer, "the authorizer opens every directory itself", esauth.DirectoryEnumerate)
	}
}

// nameWhatGuardsLackInSeatbelt says how rules that go by paths alone differ from the authorizer's answers on Linux.
func (p *Plan) nameWhatGuardsLackInSeatbelt(guards *guard.Set) {
	if guards == nil {
		return
	}
	lacks := []string{"a directory that is moved takes its files past the guards that protect by name"}
	if guards.Hides() {
		lacks = append(lacks, "a hidden file is refused and does not look absent, even if the session made it")
	}
	if guards.Has(guard.ProtectGit) {
		lacks = append(lacks, "git's settings cannot be changed at all, so init, clone, remote add, push -u and am need --unguard",
			"bare repositories and a rebase's to-do list are not protected")
	}
	p.Lack("guards that follow a moved directory"+pick(guards.Has(guard.ProtectGit), ", any change to git's settings", ""), "Seatbelt holds guards by path alone: "+strings.Join(lacks, "; "))
}
