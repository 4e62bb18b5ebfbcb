package advice

import (
	"io/fs"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/lib/settings"
	"github.com/contain/contain/internal/room/inquiry"
)

// Cautioner returns the report's judgement of the denials that a session is told of. It runs in the supervisor, which
// can see the files. The session reads the result, so the result never names another path, and goes by names alone
// unless mayLook is set.
func Cautioner(start esauth.Record, mayLook bool) func(inquiry.Told) string {
	site := NewSite(start, nil)
	return func(t inquiry.Told) string {
		flags := FlagsOf(t.Flags)
		if hasFlag(flags, unguardFlag) {
			return guardCaution(t.Rule)
		}
		site.presumed = presumedMode(t)
		if risk := site.firstRisk(flags, t.Name); risk != nil || !mayLook {
			return risk.caution()
		}
		site.presumed = nil
		return site.discreetRisk(flags, t.Name).caution()
	}
}

func guardCaution(kind string) string {
	safeWay := "make that change yourself"
	if k := pattern.Kind(kind); k == pattern.Mask || k == pattern.Hide || k == pattern.HideDotenv {
		safeWay = "pass only what it needs, with -e or --secret"
	}
	return report.CautionFor(esauth.Guard{Kind: kind}) + "; " + safeWay
}

var diskName = settings.Pattern(`^/dev/([shv]d[a-z]|xvd|nvme|mmcblk|loop\d|dm-|md\d|mapper/|disk/|(k?mem|port)$)`)

// presumedMode guesses the kind of file from the denial alone.
func presumedMode(t inquiry.Told) *fs.FileMode {
	switch {
	case t.Verb == "connect":
		return new(fs.ModeSocket)
	case diskName().MatchString(t.Name):
		return new(fs.ModeDevice)
	}
	return new(fs.FileMode(0))
}

// discreetRisk looks at the files, and leaves their names out of the result.
func (s *Site) discreetRisk(flags []Flag, object string) *Risk {
	for _, flag := range flags {
		path := flag.Facet().Path()
		if path != "" {
			flag.Value = strings.TrimSuffix(flag.Value, path) + resolve.Canonical(path)
		}
		switch risk := s.RiskOf(flag, object); {
		case risk == nil:
		case strings.HasPrefix(risk.Exposes, aCredential):
			return &Risk{Exposes: aCredential, Advice: risk.Advice}
		case flag.Facet().Path() != path:
			return &Risk{Exposes: "more than its name says, through a symlink", Advice: grantOnly}
		case strings.HasPrefix(risk.Exposes, aServer):
			return &Risk{Exposes: aServer + "a socket", Advice: risk.Advice}
		default:
			return risk
		}
	}
	return nil
}
