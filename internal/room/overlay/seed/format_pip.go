package seed

import (
	"bytes"
	"encoding/binary"
)

// cleanPip takes "cc=4," and a MessagePack map. That has the response, and under "vary" the request's headers.
func cleanPip(record []byte) []byte {
	const prefix = "cc=4,"
	rest, isKnown := bytes.CutPrefix(record, []byte(prefix))
	p := &packed{rest: rest, isBad: !isKnown}
	headers := func() []byte {
		return p.filterMap(func(name string) []byte {
			whole, value := p.scalar()
			p.isBad = p.isBad || isSignedRedirect(name, string(value))
			if !isHarmless(name) {
				return nil
			}
			return whole
		})
	}
	responseField := func(name string) []byte {
		if name == "headers" {
			return headers()
		}
		whole, value := p.scalar()
		p.isBad = p.isBad || name == "body" && len(value) > 0 && checkPage(value) == nil
		return whole
	}
	cleaned := p.filterMap(func(name string) []byte {
		if name == "response" {
			return p.filterMap(responseField)
		}
		return headers()
	})
	if p.isBad {
		return nil
	}
	return append([]byte(prefix), cleaned...)
}

// packed reads the part of MessagePack that pip uses. Once isBad is set, what it returns means nothing.
type packed struct {
	rest  []byte
	isBad bool
}

func (p *packed) take(size int) (taken []byte) {
	if p.isBad = p.isBad || size > len(p.rest); !p.isBad {
		taken, p.rest = p.rest[:size], p.rest[size:]
	}
	return taken
}

func (p *packed) number(size int) (n int) {
	for _, b := range p.take(size) {
		n = n<<8 | int(b)
	}
	return n
}

// scalar returns the next value as it is encoded, and its contents if it is text or bytes.
func (p *packed) scalar() (whole, contents []byte) {
	start := p.rest
	switch tag := p.number(1); {
	case tag < 0x80 || tag == 0xc0 || tag == 0xc2 || tag == 0xc3: // a small number, nil, false or true
	case tag&0xe0 == 0xa0: // short text
		contents = p.take(tag & 0x1f)
	case 0xc4 <= tag && tag <= 0xc6: // bytes
		contents = p.take(p.number(1 << (tag - 0xc4)))
	case 0xcc <= tag && tag <= 0xcf: // a number
		p.take(1 << (tag - 0xcc))
	case 0xd9 <= tag && tag <= 0xdb: // text
		contents = p.take(p.number(1 << (tag - 0xd9)))
	default:
		p.isBad = true
	}
	return start[:len(start)-len(p.rest)], contents
}

// filterMap encodes the next map again. readValue reads a key's value, and returns its encoding, or nil to drop it.
func (p *packed) filterMap(readValue func(key string) []byte) []byte {
	const shortMap, longMap = 0x80, 0xde
	count := 0
	switch tag := p.number(1); {
	case tag&0xf0 == shortMap:
		count = tag & 0x0f
	case tag == longMap:
		count = p.number(2)
	default:
		p.isBad = true
	}
	encoded, kept := []byte{longMap, 0, 0}, uint16(0)
	for ; count > 0 && !p.isBad; count-- {
		key, name := p.scalar()
		if value := readValue(string(name)); value != nil {
			encoded, kept = append(append(encoded, key...), value...), kept+1
		}
	}
	binary.BigEndian.PutUint16(encoded[1:], kept)
	return encoded
}
