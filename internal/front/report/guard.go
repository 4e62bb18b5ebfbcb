package report

import (
	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/room/guard"
)

// NameOfGuard says where the user can find a guard.
func NameOfGuard(g esauth.Guard) string {
	switch {
	case g.Origin != policy.OriginGrant:
		return Escape(g.String() + ", of the profile " + g.Origin)
	case g.Pattern != "":
		return "--" + Escape(g.Kind) + " " + Quote(g.Pattern)
	}
	return Escape(g.Kind)
}

// CautionFor says what is lost by lifting a guard.
func CautionFor(g esauth.Guard) string {
	if kind := guard.Kind(g.Kind); kind == guard.Hide || kind == guard.HideDotenv {
		return "--unguard lets the command read and change any secret in the file"
	}
	return "--unguard lets the command change what may later run outside the sandbox, with all your rights"
}
