package secret

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
)

// This file masks the streams that are made of messages. No delimiter follows a message, so its last word would wait
// for the next message if the stream were masked as one text. And a frame's header may stand in the middle of a value.

// Framing reads the start of a frame's header. It returns false until it has been given the whole header.
type Framing func(header []byte) (f frame, isWhole bool)

type frame struct {
	length uint64
	// isLast ends a message. A control frame is a message of its own, and may come between the frames of another.
	isLast, isControl bool
	// isInvalid says that the stream is not in this framing after all.
	isInvalid bool
}

// FramingOf returns the framing of a reply's body, or nil if it is one text.
func FramingOf(reply *http.Response) Framing {
	kind := reply.Header.Get("Content-Type")
	switch {
	case reply.StatusCode == http.StatusSwitchingProtocols:
		return webSocketFrame
	case strings.HasPrefix(kind, "application/grpc"), strings.HasPrefix(kind, "application/connect+"):
		return grpcFrame
	}
	return nil
}

// webSocketFrame takes a server's frame with no extension, as in RFC 6455, section 5.2.
func webSocketFrame(header []byte) (f frame, isWhole bool) {
	const final, control, maskedBit, twoBytes, eightBytes = 0x80, 0x08, 0x80, 126, 127
	f.isLast, f.isControl = header[0]&final != 0, header[0]&control != 0
	switch {
	case header[0]&^(final|control) > 2, f.isControl && !f.isLast, len(header) > 1 && header[1]&maskedBit != 0:
		f.isInvalid = true
	case len(header) == 2 && header[1] < twoBytes:
		f.length = uint64(header[1])
	case len(header) == 2+2 && header[1] == twoBytes:
		f.length = uint64(binary.BigEndian.Uint16(header[2:]))
	case len(header) == 2+8 && header[1] == eightBytes:
		f.length = binary.BigEndian.Uint64(header[2:])
	default:
		return f, false
	}
	return f, true
}

// grpcFrame takes a byte of flags and four of length.
func grpcFrame(header []byte) (f frame, isWhole bool) {
	const knownFlags = 0x83
	if header[0]&^knownFlags != 0 {
		return frame{isInvalid: true}, true
	} else if len(header) < 1+4 {
		return f, false
	}
	return frame{length: uint64(binary.BigEndian.Uint32(header[1:])), isLast: true}, true
}

// FramedReader masks each message of a stream as a text of its own. With no framing it is Reader.
func (m Mask) FramedReader(from io.Reader, framing Framing) io.Reader {
	if framing == nil {
		return m.Reader(from)
	}
	f := &frames{framing: framing, data: lane{masker: masker{mask: m}}, control: lane{masker: masker{mask: m}}}
	return &reader{from: from, filter: f.filter}
}

// maxBehind bounds the frames that may queue behind a held byte.
const maxBehind = 1 << 20

type frames struct {
	framing Framing
	header  []byte // the part that has arrived
	current frame  // its length is what is still to come
	// out is the stream from the first byte that has not been given out. It has gaps for the bytes that are held.
	out           []byte
	data, control lane
}

// lane is a message that is being masked, and the gaps that its held bytes will fill.
type lane struct {
	masker
	gaps []gap
}

type gap struct{ start, end int }

func (f *frames) filter(piece []byte, isEnd bool) ([]byte, error) {
	for len(piece) > 0 {
		if f.current.length == 0 {
			f.takeHeaderByte(piece[0])
			piece = piece[1:]
			continue
		}
		n := min(uint64(len(piece)), f.current.length)
		f.takePayload(piece[:n])
		piece = piece[n:]
	}
	if isEnd && f.current.isInvalid {
		f.fill(&f.data, f.data.finish())
	}
	ready := f.release()
	if len(f.out) > maxBehind {
		return ready, errors.New("too many frames came in the middle of a message")
	}
	return ready, nil
}

func (f *frames) takeHeaderByte(c byte) {
	f.header = append(f.header, c)
	next, isWhole := f.framing(f.header)
	switch {
	case !isWhole:
		return
	case next.isInvalid:
		f.current = frame{length: math.MaxUint64, isInvalid: true} // all the rest is one text
		f.takePayload(f.header)
	default:
		f.current, f.out = next, append(f.out, f.header...)
		f.takePayload(nil) // an empty frame may end a message
	}
	f.header = f.header[:0]
}

func (f *frames) takePayload(payload []byte) {
	l := &f.data
	if f.current.isControl {
		l = &f.control
	}
	if len(payload) > 0 {
		l.gaps = append(l.gaps, gap{len(f.out), len(f.out) + len(payload)})
		f.out = append(f.out, payload...)
		f.fill(l, l.take(payload))
	}
	f.current.length -= uint64(len(payload))
	if f.current.length == 0 && f.current.isLast {
		f.fill(l, l.finish())
	}
}

func (f *frames) fill(l *lane, masked []byte) {
	for len(masked) > 0 {
		first := &l.gaps[0]
		n := copy(f.out[first.start:first.end], masked)
		masked, first.start = masked[n:], first.start+n
		if first.start == first.end {
			l.gaps = l.gaps[1:]
		}
	}
}

// release returns what lies before the first gap.
func (f *frames) release() (ready []byte) {
	n, lanes := len(f.out), []*lane{&f.data, &f.control}
	for _, l := range lanes {
		if len(l.gaps) > 0 {
			n = min(n, l.gaps[0].start)
		}
	}
	for _, l := range lanes {
		for i, g := range l.gaps {
			l.gaps[i] = gap{g.start - n, g.end - n}
		}
	}
	ready, f.out = f.out[:n], f.out[n:]
	return ready
}
