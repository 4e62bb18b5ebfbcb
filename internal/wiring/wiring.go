// Package wiring is the one package that knows every room. The launcher fills in its Settings,
// and the core opens them in the order of List.
package wiring

import (
	"fmt"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/room/account"
	"github.com/contain/contain/internal/room/children"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/internal/room/hosts"
	"github.com/contain/contain/internal/room/inquiry"
	"github.com/contain/contain/internal/room/journal"
	"github.com/contain/contain/internal/room/keptsockets"
	"github.com/contain/contain/internal/room/kernelonly"
	"github.com/contain/contain/internal/room/limits"
	"github.com/contain/contain/internal/room/live"
	"github.com/contain/contain/internal/room/loopback"
	"github.com/contain/contain/internal/room/overlay"
	"github.com/contain/contain/internal/room/pty"
	"github.com/contain/contain/internal/room/relay"
	"github.com/contain/contain/internal/room/view"
)

// Settings has each room's settings. It implements job.Rooms.
type Settings struct {
	Children children.Settings `json:",omitzero"`
	Guard    guard.Settings    `json:",omitzero"`
	Overlay  overlay.Settings  `json:",omitzero"`
	View     view.Settings     `json:",omitzero"`
	Loopback loopback.Settings `json:",omitzero"`
	Hosts    hosts.Settings    `json:",omitzero"`
	Relay    relay.Settings    `json:",omitzero"`
	Limits   limits.Settings   `json:",omitzero"`
	Journal  journal.Settings  `json:",omitzero"`
	PTY      pty.Settings      `json:"-"`
	Live     live.Settings     `json:",omitzero"`
	Inquiry  inquiry.Settings  `json:"-"`
}

// List returns the rooms in order. A room sees in the policy what the earlier rooms have added, and stops before them.
func (s *Settings) List() []job.Settings {
	return []job.Settings{
		&s.Children,
		&s.Guard,
		&s.Journal, // stops once the overlay has made its last change
		&s.Overlay, // keeps what the guards protect out of a private directory
		&s.View,    // follows a change of the grant once the private directories have
		&s.Loopback,
		&s.Hosts,
		&s.Relay, // asks whether a secret's file is hidden, and which variables the command's programs lose
		&s.Limits,
		// These three have no field, since the mode or the host asks for them.
		new(kernelonly.Settings), new(keptsockets.Settings), new(account.Settings),
		&s.PTY,
		&s.Live,    // stops first, so that no change reaches a room that has stopped
		&s.Inquiry, // keeps the start record, once the other rooms have added to the record
	}
}

// Blank implements job.Rooms.
func (*Settings) Blank() job.Rooms { return new(Settings) }

// Origins label the facets and rules that contain adds by itself. No profile may have one as its name.
var Origins = []string{
	policy.OriginGrant, policy.OriginChildren, policy.OriginSystem, policy.OriginTemp, policy.OriginCommand,
	policy.OriginPin, policy.OriginParent, policy.OriginAddition,
	pattern.OriginReserved, overlay.Origin, loopback.Origin, relay.Origin, limits.Origin,
}

// Limits is the type that the Go API offers.
type Limits = limits.Limits

// SecretHosts returns the facets that a secret's hosts come to.
func SecretHosts(hosts []string) (grant.Grant, error) { return relay.SecretHosts(hosts) }

// Serve is the life of a process that a room has started in a role of its own.
func Serve(role string) error {
	if role == relay.Role {
		return relay.Serve()
	}
	return fmt.Errorf("there is no role %q", role)
}
