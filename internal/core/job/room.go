package job

import (
	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/session"
)

// Rooms is the settings of all the rooms. One package outside the core knows them all, and implements this.
type Rooms interface {
	// List returns the settings in the order in which their rooms are opened.
	List() []Settings
	// Blank returns an empty value of the same type, into which a request from another process is decoded.
	Blank() Rooms
}

// Settings is the one settings type of a room. In a child session's request it is not to be trusted.
type Settings interface {
	// Open comes before the grant is anchored, so it may add to the grant and ask for temporary directories.
	// It returns nil for a run that has no use for the room.
	Open(*Job) (Room, error)
}

// Room is an optional capability, as one job has it. Its methods are listed in the order in which they are called.
// Stop and Close go through the rooms backwards, and are called even if an earlier step has failed.
type Room interface {
	// Attach is given the command's session, and then the session of its programs if those are narrowed.
	// A room sets its hooks here, so a later room may ask the policy about what an earlier room has added.
	Attach(*session.Session) error
	plan.Needer
	// Ready follows the plan. It may change the command's variables, and start what the room runs.
	Ready() error
	// Describe adds the room's settings to the start record of each of the job's sessions.
	Describe(*session.Session, *esauth.Record)
	// Begin follows each start record, before the session has a process.
	Begin(*session.Session) error
	// Stop comes once no process of the job is left, before any end record.
	Stop()
	// End precedes each end record.
	End(*session.Session, *Result)
	// Close comes last, once the temporary directories are gone and this process has no child.
	Close()
}

// Base is a Room that does nothing. A room embeds it, and implements only the steps that it needs.
type Base struct{ *Job }

func (Base) Attach(*session.Session) error             { return nil }
func (Base) Needs(bool) plan.Needs                     { return 0 }
func (Base) Refusal(*plan.Plan, plan.Needs) error      { return nil }
func (Base) Ready() error                              { return nil }
func (Base) Describe(*session.Session, *esauth.Record) {}
func (Base) Begin(*session.Session) error              { return nil }
func (Base) Stop()                                     {}
func (Base) End(*session.Session, *Result)             {}
func (Base) Close()                                    {}

// Hooks are what a room can add to a job. It sets them in Open or Attach.
type Hooks struct {
	// Mount, if not nil, is called before the plan is made. It reports whether the sessions will live in a mount
	// namespace that has the grant and nothing else.
	Mount func() bool
	// Widen, if not nil, makes the user's change to the running session.
	Widen func(Change) (esauth.Change, error)
	// Restrict prepares the rules that must apply in all the added trees. The function apply is called before a tree
	// is added, and after a tree is taken back. Widen needs Restrict.
	Restrict func(trees, lifted []string, rules []Rule) (apply func(), err error)
	// Follow has the functions that bring a room up to date, once the grant has changed.
	Follow []func()
}

// Answerer replies to a query from inside a session. The reply is sent as JSON.
type Answerer func(from *session.Session, untrustedQuery []byte) (reply any, err error)

// Answer is for a room's Open. The room gets the queries on a topic from the job's sessions and from all the sessions
// inside them, unless a nearer job answers that topic.
func (j *Job) Answer(topic string, answer Answerer) { j.answerers[topic] = answer }

// AnswererOf returns who answers a topic for the job's session, or nil.
func (j *Job) AnswererOf(topic string) Answerer {
	if answer := j.answerers[topic]; answer != nil || !j.IsChild() {
		return answer
	}
	return j.Parent.AnswererOf(topic)
}

// Change is what the user asks of a running session. It never comes from inside a session.
type Change struct {
	Revokes bool `json:",omitempty"`
	// Specs have absolute paths, and Lifted has the patterns of the paths that the session's rules are lifted from.
	Specs, Lifted Texts
	// Rules are those that the added trees would have had at launch.
	Rules []Rule `json:",omitempty"`
}

// Rule takes paths out of a grant. The core carries it between processes, and only its room knows the kinds.
type Rule struct {
	Kind            string
	Pattern, Origin Text
	// List is the same for the rules that were written together.
	List int
}

// Source is where a setting came from.
type Source struct {
	// Origin is only printed.
	Origin Text
	// IsTyped says that the user asked for the setting in this run, so that it must be had or refused aloud.
	// A profile's setting is left out where the host lacks it.
	IsTyped bool `json:",omitempty"`
}

// Typed is the source of a flag, or of a field of the Go API.
var Typed = Source{Origin: policy.OriginGrant, IsTyped: true}

// AddSetting adds a line to a start record.
func AddSetting(start *esauth.Record, kind, value string, origin Text) {
	start.Settings = append(start.Settings, esauth.Setting{Kind: kind, Value: value, Origin: string(origin)})
}
