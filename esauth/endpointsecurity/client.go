package endpointsecurity

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/macos/libes"
)

// Open creates the client. Its error says why the system refused, and what to do about that. It always fails on Linux.
func Open(config Config) (*Source, error) {
	h, err := thisHost()
	if err != nil {
		return nil, err
	}
	return open(config, h)
}

func open(config Config, h host) (*Source, error) {
	if config.Authorizer == nil || config.Fatal == nil {
		return nil, errors.New("an Endpoint Security client needs both Authorizer and Fatal")
	}
	src := &Source{host: h, config: config, tree: newTree(h.pid)}
	result, stop := make(chan error), make(chan struct{})
	src.close = sync.OnceValue(func() error {
		close(stop)
		defer blocking.AtMost(drainTimeout, src.workers.Wait)
		return <-result
	})
	go func() {
		// Only the thread that created a client may delete it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		client, err := src.newClient()
		if err != nil {
			result <- err
			return
		}
		if err = src.subscribe(client); err == nil {
			result <- nil
			<-stop
		}
		result <- errors.Join(err, src.deleteClient(client))
	}()
	if err := <-result; err != nil {
		return nil, err
	}
	return src, nil
}

// newClient prefers the descendants client, which needs neither root nor Full Disk Access.
func (src *Source) newClient() (client libes.Client, err error) {
	block, err := src.lib.Block(src.handle)
	if err != nil {
		return 0, err
	}
	if create := src.lib.NewDescendantsClient; create != nil {
		switch code := create(&client, block); code {
		case 0:
			src.abilities.Descendants = true
			return client, nil
		case libes.NotEntitled, libes.TooManyClients:
			return 0, refusal(code)
		}
		// A system can export the call and not have it.
	}
	if code := src.lib.NewClient(&client, block); code != 0 {
		return 0, refusal(code)
	}
	return client, nil
}

var refusals = map[uint32]string{
	libes.InvalidArgument: "the system rejected the request as invalid; report this, with the version of macOS",
	libes.InternalError:   "the system had an internal error; try again, or restart the Mac",
	libes.NotPermitted:    "this program lacks Full Disk Access; grant it in System Settings, under Privacy & Security",
	libes.NotPrivileged:   "before macOS 27 a client must be root; run it with sudo",
	libes.TooManyClients:  "the system has too many clients; end another session or security product",
	libes.NotEntitled: "this program lacks the entitlement com.apple.developer.endpoint-security.client; " +
		"use a build that is signed with it",
}

func refusal(code uint32) error {
	unknown := fmt.Sprintf("the system refused with code %d; report this, with the version of macOS", code)
	return noClient(cmp.Or(refusals[code], unknown))
}

func noClient(why string) error { return errors.New("no Endpoint Security client: " + why) }

func (src *Source) subscribe(client libes.Client) error {
	lib := src.lib
	if lib.SetDeadlineMissMode != nil && lib.GetDeadlineMissMode != nil {
		var mode uint32
		src.abilities.FailClosed = lib.SetDeadlineMissMode(client, libes.FailClosed) == 0 &&
			lib.GetDeadlineMissMode(client, &mode) == 0 && mode == libes.FailClosed
	}
	// A new client has muted some system programs, which a session could start.
	// That can be undone safely only while nothing is subscribed.
	if lib.UnmuteAllPaths(client) != 0 || lib.UnmuteAllTargetPaths != nil && lib.UnmuteAllTargetPaths(client) != 0 {
		return noClient("the system would not unmute its own programs, which would go unchecked")
	}
	events := slices.Collect(maps.Keys(translations))
	events = append(events, libes.AuthExec, libes.NotifyExec, libes.NotifyFork, libes.NotifyExit)
	events = append(events, libes.NotifyPTYGrant, libes.NotifyPTYClose)
	if lib.Subscribe(client, &events[0], uint32(len(events))) != 0 {
		return noClient("the system refused the subscription; update macOS")
	}
	// Another client's cached answers would never reach this one. Connecting has
	// just cleared them, so it does no harm if this is throttled.
	const throttled = 2
	if code := lib.ClearCache(client); code != 0 && code != throttled {
		return noClient("the system would not clear its cache of answers; try again")
	}
	return nil
}

func (src *Source) deleteClient(client libes.Client) error {
	src.drain()
	src.lib.UnsubscribeAll(client) // deleting does as much, should this fail
	src.enter(deleted)
	if src.lib.DeleteClient(client) != 0 {
		return errors.New("the system would not delete the Endpoint Security client")
	}
	return nil
}
