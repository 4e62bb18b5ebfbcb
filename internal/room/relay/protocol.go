// Package relay carries the connections that are not direct, in a process of its own. Through a proxy it only copies
// bytes. For a host that has a secret it ends TLS, swaps the placeholder and starts TLS again.
//
// The relay decides nothing. The supervisor's side is Client, which hands over each connection with its route, and
// has the authorizer refuse each request in which the relay has found somebody else's credential.
package relay

import (
	"net/netip"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/room/relay/secret"
	"github.com/contain/contain/internal/room/relay/trust"
)

// controlDescriptor is where the relay finds its supervisor.
const controlDescriptor = 3

// message has one of its pointers set, or IsEnd, unless it answers an Objection.
type message struct {
	// From the supervisor. On Linux an Order has its connection attached; on macOS it answers a Question.
	Setup *setup `json:",omitempty"`
	Order *order `json:",omitempty"`
	IsEnd bool   `json:",omitempty"`
	// Overrules is in the answer to an Objection, if nothing is enforced.
	Overrules bool `json:",omitempty"`

	// From the relay.
	Ready    *ready          `json:",omitempty"`
	Outcome  *outcome        `json:",omitempty"`
	Question *grant.Endpoint `json:",omitempty"`
	// Objection is to a request. The supervisor answers once it has recorded the denial.
	Objection *outcome `json:",omitempty"`

	// Number pairs a message with its reply.
	Number uint64 `json:",omitempty"`
}

// setup has any listeners attached.
type setup struct {
	Secrets  []secret.Source
	Hosts    []string
	Named    trust.Named
	TrustDir job.Text
	// LoadsRootsFirst is set if the session could change a file of root certificates.
	LoadsRootsFirst bool
	// Texts are what the command is to be given, and come back masked.
	Texts job.Texts
	// Password is for the listeners, which other users of the machine can reach.
	Password string
}

type ready struct {
	Failure      job.Text
	Placeholders map[string]string
	Texts        job.Texts
}

type order struct {
	Routing
	Session uint64
	// Addresses, if set, are the only addresses that the host may be reached at.
	Addresses []netip.Addr `json:",omitempty"`
	Refusal   string       `json:",omitempty"`
}

// outcome says whether a host was reached. The session may see it, so it never names the proxy.
type outcome struct {
	Session uint64
	To      grant.Endpoint
	Failure string
}
