package wire

import (
	"context"
	"sync"
)

// Replies pairs the messages that one end sends with the other end's answers. The zero value is ready.
type Replies struct {
	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan Message
}

// Await sends a message under a new number, and waits for the reply. It returns that number even with an error.
func (r *Replies) Await(ctx context.Context, conn *Conn, m Message) (reply Message, err error) {
	arrival := make(chan Message, 1)
	r.mu.Lock()
	if r.last++; r.waiting == nil {
		r.waiting = map[uint64]chan Message{}
	}
	m.Number, r.waiting[r.last] = r.last, arrival
	r.mu.Unlock()
	if err = conn.Send(m); err == nil {
		select {
		case reply = <-arrival:
			return reply, nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	r.Deliver(Message{Number: m.Number}) // only to forget it
	return Message{Number: m.Number}, err
}

// Deliver takes a reply. One that nobody waits for is dropped.
func (r *Replies) Deliver(reply Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if arrival := r.waiting[reply.Number]; arrival != nil {
		arrival <- reply
		delete(r.waiting, reply.Number)
	}
}
