package wire

import (
	"context"
	"sync"
	"sync/atomic"
)

// Replies pairs the messages that one end sends with the other end's replies, by number. The zero value is ready.
type Replies[M any] struct {
	last    atomic.Uint64
	waiting sync.Map // from a number to the func(M) that takes its reply
}

// Expect returns a new number, and a channel that is closed once *reply holds the reply with that number.
func (r *Replies[M]) Expect(reply *M) (number uint64, arrived <-chan struct{}) {
	number, done := r.last.Add(1), make(chan struct{})
	r.waiting.Store(number, func(m M) {
		*reply = m
		close(done)
	})
	return number, done
}

// Deliver takes a reply. A reply that nobody waits for is dropped.
func (r *Replies[M]) Deliver(number uint64, reply M) {
	if take, isExpected := r.waiting.LoadAndDelete(number); isExpected {
		take.(func(M))(reply)
	}
}

// Await sends a message under a new number, and waits for the reply. It returns that number even with an error.
func (c *Conn) Await(ctx context.Context, replies *Replies[Message], m Message) (Message, error) {
	var reply Message
	number, arrived := replies.Expect(&reply)
	defer replies.waiting.Delete(number)
	m.Number = number
	if err := c.Send(m); err != nil {
		return Message{Number: number}, err
	}
	select {
	case <-arrived:
		return reply, nil
	case <-ctx.Done():
		return Message{Number: number}, ctx.Err()
	}
}
