package plan

import "errors"

// Needs is a set of things that a room needs of the supervisor.
type Needs uint16

// The needs.
const (
	// NeedsAuthorizer is that calls are put to the authorizer at all.
	NeedsAuthorizer Needs = 1 << iota
	// SeesOpens is that opens for reading are trapped. SeesListings is that trapped opens include those of directories.
	SeesOpens
	SeesListings
	// SeesFollowingStats is that each stat which follows a symlink is trapped, and SeesStats that lstat is too.
	SeesFollowingStats
	SeesStats
	// SeesNames is that getcwd and getsockname are trapped, which would give the real path of a mapped directory.
	SeesNames
	// SeesDatagrams is that the calls which send a datagram to an address are trapped.
	SeesDatagrams
	// These three are as in policy.Performs.
	PerformsChanges
	PerformsReads
	PerformsListings
)

// Has reports whether any of some needs is in the set.
func (n Needs) Has(some Needs) bool { return n&some != 0 }

// Needer is a room, as the planner knows it.
type Needer interface {
	// Needs is told whether the session lives among mounts that carry out its policy, and so may need fewer traps.
	Needs(isMounted bool) Needs
	// Refusal says in the user's terms that the plan cannot meet some of the room's needs.
	Refusal(p *Plan, unmet Needs) error
}

// Needs returns the union of the rooms' needs.
func (r Request) Needs() (all Needs) {
	for _, room := range r.Rooms {
		all |= room.Needs(r.IsMounted)
	}
	return all
}

// Traps say which calls wait for the authorizer.
type Traps struct {
	// Any is false if there is no authorizer. Each other field adds a group of calls to the ones always trapped.
	Any bool
	// Reads are the opens that change nothing. PassesDirectories leaves the opens with O_DIRECTORY out of them.
	Reads             bool
	PassesDirectories bool `json:",omitempty"`
	// Stat is every form of stat, and FollowingStat only those that follow a symlink.
	Stat          bool
	FollowingStat bool `json:",omitempty"`
	// OpenHow is openat2, which is otherwise absent. Its flags are in memory, so
	// the floor must enforce every flag that a racing thread could set.
	OpenHow bool
	// Sockets has the supervisor make each socket, since it cannot copy the caller's descriptors.
	// For the same reason a program gets no Landlock rules of its own.
	Sockets bool
	// TerminalModes shows whether the command misses a terminal that it was not given.
	TerminalModes bool
	// Names and Datagrams are as in Needs.
	Names     bool `json:",omitempty"`
	Datagrams bool `json:",omitempty"`
	// Siblings is pidfd_send_signal, which Landlock would refuse between the programs of a command.
	Siblings bool `json:",omitempty"`
}

// SeesFiles reports whether each stat that would find a file's contents is trapped, if not each lstat.
func (t Traps) SeesFiles() bool { return t.Stat || t.FollowingStat }

// chooseTraps meets the union of the rooms' needs with the host. Only --fast leaves any read to the kernel.
func (p *Plan) chooseTraps(host Host, r Request) {
	needs := r.Needs()
	// With no mounts, an lstat that was left to the kernel could reach any of the host's files.
	if p.Mode != Fast || !r.IsMounted && needs.Has(SeesFollowingStats) {
		needs |= SeesStats
	}
	// With no mounts, the session's own hosts file is served in answer to an open.
	if !r.IsMounted && (r.Own.NeedsResolver() || r.Children.NeedsResolver()) {
		needs |= SeesOpens
	}
	p.Traps = Traps{
		Any:           true,
		Reads:         needs.Has(SeesOpens | SeesFollowingStats | SeesStats),
		Stat:          needs.Has(SeesStats),
		FollowingStat: needs.Has(SeesFollowingStats) && !needs.Has(SeesStats),
		OpenHow:       p.Floor.DeviceIoctls,
		Sockets:       host.NoDescriptorCopies,
		TerminalModes: host.OnTerminal && !r.Own.PTY(),
		Names:         needs.Has(SeesNames),
		Datagrams:     needs.Has(SeesDatagrams),
		Siblings:      r.Children != nil && p.Floor.Signals,
	}
	// The layer of the command's programs has no rule for a directory that is added later.
	mustSeeDirectories := !r.IsMounted || r.Children != nil || needs.Has(SeesListings|SeesStats)
	p.Traps.PassesDirectories = p.Traps.Reads && !mustSeeDirectories
}

// canMeet returns the needs that a Linux plan with these traps can meet.
func (t Traps) canMeet() (met Needs) {
	if !t.Any {
		return 0
	}
	// A child session does without the outermost session's traps for names and datagrams, which enforce nothing.
	met = NeedsAuthorizer | PerformsChanges | SeesListings | SeesNames | SeesDatagrams
	if t.Reads {
		met |= SeesOpens | PerformsReads
	}
	if t.SeesFiles() {
		met |= SeesFollowingStats
	}
	if t.Stat {
		met |= SeesStats | PerformsListings
	}
	return met
}

// Meet refuses a request if any of its rooms needs more than can be met. Otherwise it notes what must be performed.
func (p *Plan) Meet(r Request, canMeet Needs) error {
	for _, room := range r.Rooms {
		unmet := room.Needs(r.IsMounted) &^ canMeet
		if unmet == 0 {
			continue
		}
		if err := room.Refusal(p, unmet); err != nil {
			return err
		}
		return errors.New("a setting cannot be enforced in this mode")
	}
	needs := r.Needs()
	p.Performs.Changes = p.Performs.Changes || needs.Has(PerformsChanges)
	p.Performs.Reads = p.Performs.Reads || needs.Has(PerformsReads)
	p.Performs.Listings = p.Performs.Listings || needs.Has(PerformsListings)
	return nil
}
