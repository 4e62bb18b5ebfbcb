// Package sidequery lets a contained process put a query to a room of its supervisor. The room answers through
// job.Job.Answer.
package sidequery

import (
	"encoding/json"
	"errors"

	"github.com/contain/contain/internal/core/wire"
)

var (
	// ErrNoSession is the error for a process that is not contained, and for any process on macOS.
	ErrNoSession = errors.New("this process is not in a session")
	// ErrNoAnswer says that neither the process's session nor a session around it answers the topic.
	ErrNoAnswer = errors.New("this session cannot answer that")
)

// Ask sends a query, as JSON, to the nearest enclosing job that answers the topic. It decodes the reply into reply,
// unless that is nil. Only the text of the room's error reaches the asker.
func Ask(topic string, query, reply any) error {
	conn, err := dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	return exchange(conn, topic, query, reply)
}

func exchange(conn *wire.Conn, topic string, query, reply any) error {
	encoded, err := json.Marshal(query)
	if err != nil {
		return err
	}
	if err := conn.Send(wire.Message{Version: wire.Version, Topic: topic, Query: encoded}); err != nil {
		return err
	}
	var m wire.Message
	switch _, err := conn.Receive(&m); {
	case err != nil:
		return wire.ErrOtherRelease
	case m.Failure != nil:
		return m.Failure
	case m.Reply == nil:
		return ErrNoAnswer
	case reply != nil && json.Unmarshal(m.Reply, reply) != nil:
		return wire.ErrOtherRelease
	}
	return nil
}
