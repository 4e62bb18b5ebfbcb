// Package loopback lets a session talk to itself, and to nothing else on the network.
//
// The session may listen on any port, and its listeners accept only connections from this machine. Its UDP sockets
// are made in a network namespace of its own, where they reach only each other. On a host that allows no such
// namespace the session gets mute UDP sockets, since Java needs a UDP socket to list the interfaces.
package loopback

import (
	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/session"
)

var optionLoopback = option.Name{Flag: "--loopback", Field: "Loopback"}

// Origin labels the facet that the room grants.
const Origin = "loopback"

// Settings ask for the room.
type Settings struct {
	Wanted *job.Source `json:",omitempty"`
}

type room struct {
	job.Base
	source job.Source
}

// Open implements job.Settings.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	if s.Wanted == nil {
		return nil, nil
	}
	j.GrantToBoth(grant.MustParse("net:listen:localhost"), Origin)
	return &room{job.Base{Job: j}, *s.Wanted}, nil
}

func (r *room) Attach(s *session.Session) error {
	s.Policy.Loopback = s.Parent == nil || s.Parent.Policy.Loopback
	if s.Parent == nil {
		confine(s)
	} else if !s.Policy.Loopback && r.source.IsTyped && !s.IsChildren() {
		r.Warnf("%s is narrowed to what the parent session may listen on, since that one lacks it", optionLoopback)
	}
	return nil
}

func (r *room) Needs(bool) plan.Needs {
	if r.IsOnMac() {
		return 0
	}
	return plan.NeedsAuthorizer | plan.SeesDatagrams
}

func (r *room) Refusal(*plan.Plan, plan.Needs) error {
	return option.Errorf("%s needs the authorizer, so it cannot go with %s", optionLoopback, option.KernelOnly)
}

func (r *room) Ready() error {
	if r.IsOnMac() {
		r.Plan.Lack("connections to its own servers",
			"on macOS %s only lets the session listen; to connect to itself it needs net:connect:localhost:PORT",
			optionLoopback)
	}
	return nil
}

func (r *room) Describe(s *session.Session, start *esauth.Record) {
	if s.Policy.Loopback {
		job.AddSetting(start, "loopback", "", r.source.Origin)
	}
}
