package seed

import (
	"bytes"
	"encoding/binary"
)

// cleanUv takes some data, then a cache policy in rkyv's layout, and then the policy's size in eight bytes. The policy
// ends with a list of the request's headers that the response varies by. A header that is not harmless is given an
// empty value, which is how uv records that a header was not sent.
func cleanUv(record []byte) []byte {
	const fieldSize = 16 // a name and a value
	end := len(record) - 8
	if end >= 8 && binary.LittleEndian.Uint64(record[end:]) <= uint64(end) {
		policy := record[end-int(binary.LittleEndian.Uint64(record[end:])) : end]
		first, count, ok := rkyvSlice(policy, len(policy)-8, fieldSize)
		if !ok || first == len(policy)-8 {
			return nil
		}
		for field := first; field < first+count*fieldSize; field += fieldSize {
			value, size, ok := rkyvSlice(policy, field+8, 1)
			if !ok {
				return nil
			} else if !isHarmless(rkyvName(policy, field)) {
				clear(policy[value : value+size])
				clear(policy[field+12 : field+fieldSize])
			}
		}
	}
	// A record of a local file has no policy. This also catches a login in a layout that a later uv may have.
	hasLogin := bytes.Contains(record, []byte("Basic ")) || bytes.Contains(record, []byte("Bearer "))
	if hasLogin || holdsCredential(record) {
		return nil
	}
	return record
}

// rkyvSlice reads an offset, which counts from its own place and leads backwards, and a number of elements.
func rkyvSlice(data []byte, at, elementSize int) (start, count int, ok bool) {
	if at < 0 {
		return 0, 0, false
	}
	start, count = at+int(int32(binary.LittleEndian.Uint32(data[at:]))), int(binary.LittleEndian.Uint32(data[at+4:]))
	return start, count, start >= 0 && start+count*elementSize <= at
}

// rkyvName reads a string of under 64 bytes. Up to eight bytes are stored in place, and more as a size and an offset.
func rkyvName(data []byte, at int) string {
	if data[at]&0xc0 != 0x80 {
		name, _, _ := bytes.Cut(data[at:at+8], []byte{0xff})
		return string(name)
	}
	start, size := at+int(int32(binary.LittleEndian.Uint32(data[at+4:]))), int(data[at]&0x3f)
	if start < 0 || start+size > at {
		return ""
	}
	return string(data[start : start+size])
}
