// Package channel carries requests to the recorder of a running session, from its user or from inside the session.
package channel

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/sidequery"
	"github.com/contain/contain/internal/lib/usersocket"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/journal/store"
)

// Topic is that of a session's own requests.
const Topic = "checkpoint"

// request asks for a checkpoint or, with OnlySettles, for a log that is up to date.
type request struct {
	Name        disk.Name `json:",omitempty"`
	OnlySettles bool      `json:",omitempty"`
}

type reply struct {
	Number int    `json:",omitempty"`
	Error  string `json:",omitempty"`
}

func groupOf(s store.Store) usersocket.Group {
	return usersocket.Group{StateDir: filepath.Dir(filepath.Dir(string(s))), Name: string(s)}
}

const (
	// greetingTime is how long a supervisor that is not suspended can take to notice a connection.
	greetingTime   = time.Second
	maxRequestSize = 4 << 10
)

// Serve answers the user's requests until the listener is closed.
func Serve(s store.Store, session string, r *recorder.Recorder) (io.Closer, error) {
	return groupOf(s).Listen(session, func(conn net.Conn) {
		defer conn.Close()
		// The user sends a request only once it is greeted, so a session that was suspended takes none late.
		var req request
		if _, err := conn.Write([]byte{'\n'}); err != nil {
			return
		} else if json.NewDecoder(io.LimitReader(conn, maxRequestSize)).Decode(&req) != nil {
			return
		}
		var answer reply
		if req.OnlySettles {
			r.Settle()
		} else if number, err := r.Checkpoint(string(req.Name), false); err != nil {
			answer.Error = err.Error()
		} else {
			answer.Number = number
		}
		_ = json.NewEncoder(conn).Encode(answer) // the user may have gone
	})
}

// Answer makes the checkpoint that a session asks for.
func Answer(r *recorder.Recorder, untrustedQuery []byte) (any, error) {
	var req request
	if err := wire.DecodeStrictly(untrustedQuery, &req); err != nil {
		return nil, err
	}
	number, err := r.Checkpoint(string(req.Name), true)
	return reply{Number: number}, err
}

// Sessions returns the ids of a project's running sessions that keep a journal.
func Sessions(s store.Store) ([]string, error) { return groupOf(s).List() }

var errSuspended = errors.New("the session does not answer; if it is suspended, bring it back first")

func call(s store.Store, session string, req request) (number int, err error) {
	conn, err := groupOf(s).Dial(session)
	if err != nil {
		return 0, fmt.Errorf("cannot reach the session: %w", err)
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(greetingTime))
	if _, err = conn.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, errSuspended
	}
	_ = conn.SetReadDeadline(time.Time{}) // saving a large file takes its time
	var answer reply
	if err == nil {
		err = json.NewEncoder(conn).Encode(req)
	}
	if err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	if err != nil {
		return 0, fmt.Errorf("the session has ended, or has refused this process: %w", err)
	} else if answer.Error != "" {
		return 0, errors.New(answer.Error)
	}
	return answer.Number, nil
}

// Checkpoint has a running session mark a checkpoint, and returns its number.
func Checkpoint(s store.Store, session, name string) (number int, err error) {
	return call(s, session, request{Name: disk.Name(name)})
}

// CheckpointOwn is Checkpoint for the session that this process is in.
func CheckpointOwn(name string) (number int, err error) {
	var answer reply
	err = sidequery.Ask(Topic, request{Name: disk.Name(name)}, &answer)
	return answer.Number, err
}

// Settle has a running session note the files that it has closed. A suspended session has noted them already.
func Settle(s store.Store, session string) { _, _ = call(s, session, request{OnlySettles: true}) }
