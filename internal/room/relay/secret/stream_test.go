package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// echo is a text that a host could send back, the mask of its reply, and how much of the text is no secret.
type echo struct {
	text, cover string
	mask        Mask
	public      int
}

func echoes(t *testing.T) (all []echo) {
	for text, prefix := range map[string]string{
		value: "sk-ant-api03-", "ghp_Zq8x7Lw0Vn3Rt5Yb9Kc2": "ghp_", "hf_Zq8x7Lw0Vn3Rt5Yb9Kc2": "hf_",
		"eyJhbGciOi.eyJzdWIiOi.c2lnbmF0dXJl": "eyJ",
		"9f86d081884c7d659a2feaa0":           "", "Zq8x7Lw0Vn3Rt5Yb9Kc2": "", "pass word: é!{}#1": "",
	} {
		secrets := []*Secret{load(t, Source{Value: text})}
		all = append(all, echo{text, secrets[0].Placeholder, MaskOf(secrets), len(prefix)})
		for _, user := range []string{"", "me:", "user:"} {
			sent := base64.StdEncoding.EncodeToString([]byte(user + secrets[0].Placeholder + ":"))
			header := http.Header{"Authorization": {"Basic " + sent}}
			mask := Put(t.Context(), header, secrets).Mask(secrets)
			swapped := strings.TrimPrefix(header.Get("Authorization"), "Basic ")
			all = append(all, echo{swapped, sent, mask, len(user+prefix) * 8 / 6})
		}
	}
	return all
}

// beforeAPause returns all that comes out in an hour, while the host says no more. It must be called in a bubble.
func beforeAPause(mask Mask, framing Framing, sent string) string {
	from, to := io.Pipe()
	defer to.Close()
	var out bytes.Buffer
	go func() { _, _ = io.Copy(struct{ io.Writer }{&out}, mask.FramedReader(from, framing)) }()
	_, _ = io.WriteString(to, sent)
	time.Sleep(time.Hour)
	synctest.Wait()
	return out.String()
}

func cutAtRandom(random *rand.Rand, text string) (pieces []string) {
	for text != "" {
		n := min(len(text), 1+random.IntN(1<<random.IntN(7)))
		pieces, text = append(pieces, text[:n]), text[n:]
	}
	return pieces
}

func readCut(t *testing.T, random *rand.Rand, mask Mask, framing Framing, text string) string {
	var pieces []io.Reader
	for _, piece := range cutAtRandom(random, text) {
		pieces = append(pieces, strings.NewReader(piece))
	}
	reader := mask.FramedReader(iotest.DataErrReader(io.MultiReader(pieces...)), framing)
	if random.IntN(4) == 0 {
		reader = iotest.OneByteReader(reader)
	}
	got, err := io.ReadAll(reader)
	require.NoError(t, err)
	return string(got)
}

// However a stream is cut, the value is replaced and all else is kept.
func TestMaskOverAnyCuts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, e := range echoes(t) {
		for range 100 {
			var text string
			for range 6 {
				text += []string{e.text, e.text[:random.IntN(len(e.text))] + "\t", " s", "data: x\n\n"}[random.IntN(4)]
			}
			require.Equal(t, strings.ReplaceAll(text, e.text, e.cover), readCut(t, random, e.mask, nil, text))
		}
	}
}

func TestMaskCoversAValueThatHoldsAnother(t *testing.T) {
	outer := load(t, Source{Value: value})
	mask, random := MaskOf([]*Secret{load(t, Source{Value: value[15:25]}), outer}), rand.New(rand.NewPCG(1, 2))
	for range 100 {
		require.Equal(t, outer.Placeholder, readCut(t, random, mask, nil, value))
	}
}

func TestMaskGivesOnlyThePublicPrefixBeforeAPauseOrAnAbort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, e := range echoes(t) {
			for n := 1; n < len(e.text); n++ {
				sent, want := "key\n"+e.text[:n], "key\n"+e.text[:min(n, e.public)]
				assert.True(t, strings.HasPrefix(want, beforeAPause(e.mask, nil, sent)), sent)
				failing := io.MultiReader(strings.NewReader(sent), iotest.ErrReader(io.ErrUnexpectedEOF))
				got, err := io.ReadAll(e.mask.Reader(failing))
				assert.True(t, strings.HasPrefix(want, string(got)) && errors.Is(err, io.ErrUnexpectedEOF), sent)
			}
		}
	})
}

func TestMaskCoversAValueThatTheEndCutsOff(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for text, from := range map[string]int{
		value: 1, "ghp_Zq8x7Lw0Vn3Rt5Yb9Kc2": 1, "hf_Zq8x7Lw0Vn3Rt5Yb9Kc2": MinLength,
		"9f86d081884c7d659a2feaa0": MinLength,
	} {
		s := load(t, Source{Value: text})
		for n := from; n < len(text); n++ {
			assert.Equal(t, "key "+s.Placeholder[:n], readCut(t, random, MaskOf([]*Secret{s}), nil, "key "+text[:n]))
			if n > MinLength && n > shapeOf(text).public {
				guessed := readCut(t, random, MaskOf([]*Secret{s}), nil, text[:n-1]+"b")
				assert.Equal(t, s.Placeholder[:n], guessed, "a wrong guess looks different")
			}
		}
	}
	for _, e := range echoes(t) {
		for _, ordinary := range []string{
			"pip install hf_transfer", "a task-list", "eyJhbGciOi.eyJvdGhlcg.c2ln", "9f86", "say hello",
		} {
			assert.Equal(t, ordinary, readCut(t, random, e.mask, nil, ordinary))
		}
	}
}

// A guess at one value is a wrong guess at another of the same shape. Both masks must hold back the same of it.
func TestMaskDelaysARightGuessNoMoreThanAWrongOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for text, other := range map[string]string{
			value: value[:13] + strings.ToLower(value[13:]), "9f86d081884c7d65": "0123456789abcdef",
			"Zq8x7Lw0Vn3R": "a_b.c+d/e=fZ", "pass word!": "#other one",
		} {
			right := MaskOf([]*Secret{load(t, Source{Value: text})})
			wrong := MaskOf([]*Secret{load(t, Source{Value: other})})
			for n := range len(text) {
				guess := "is " + text[:n]
				assert.Equal(t, beforeAPause(wrong, nil, guess), beforeAPause(right, nil, guess), guess)
			}
		}
	})
}

func webSocketBytes(first byte, payload string) string {
	switch {
	case len(payload) < 126:
		return string([]byte{first, byte(len(payload))}) + payload
	case len(payload) < 1<<16:
		return string(binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(len(payload)))) + payload
	}
	return string(binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(len(payload)))) + payload
}

func TestMaskDoesNotStallOrdinaryStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, "say hello", beforeAPause(MaskOf([]*Secret{load(t, Source{Value: value})}), nil, "say hello"))
		socket := FramingOf(&http.Response{StatusCode: http.StatusSwitchingProtocols})
		grpc := FramingOf(&http.Response{Header: http.Header{"Content-Type": {"application/grpc+proto"}}})
		for _, e := range echoes(t) {
			for sent, framing := range map[string]Framing{
				"data: abc\n\n": nil, "{\"a\":1}\n": nil, "not frames\n": socket, "\x00\x00\x00\x00\x03abc": grpc,
				webSocketBytes(0x81, "abc"): socket, webSocketBytes(0x89, "abc"): socket,
				webSocketBytes(0x01, "abc") + webSocketBytes(0x80, ""): socket,
				webSocketBytes(0x82, strings.Repeat("a", 200)):         socket,
				webSocketBytes(0x82, strings.Repeat("a", 1<<16)):       socket,
			} {
				assert.True(t, sent == beforeAPause(e.mask, framing, sent), "%.20q", sent)
			}
		}
	})
}

func TestMaskOverAnyWebSocketFragments(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, e := range echoes(t) {
		for range 30 {
			var sent, want string
			covered, opcode := "say "+e.cover+" and "+e.cover, byte(0x01)
			for _, piece := range cutAtRandom(random, "say "+e.text+" and "+e.text) {
				sent, want = sent+webSocketBytes(opcode, piece), want+webSocketBytes(opcode, covered[:len(piece)])
				if covered, opcode = covered[len(piece):], 0; random.IntN(4) == 0 {
					sent, want = sent+webSocketBytes(0x89, e.text), want+webSocketBytes(0x89, e.cover)
				}
			}
			last := webSocketBytes(0x80, "")
			require.Equal(t, want+last, readCut(t, random, e.mask, webSocketFrame, sent+last))
		}
		unfinished := readCut(t, random, e.mask, webSocketFrame, webSocketBytes(0x01, e.text[:len(e.text)-1]))
		assert.LessOrEqual(t, len(unfinished), 2+e.public)
	}
}

func BenchmarkMaskedStream(b *testing.B) {
	text := bytes.Repeat([]byte("some ordinary text, with no key in it. "), 1<<15)
	for name, value := range map[string]string{"prefixed": value, "plain": "Zq8x7Lw0Vn3Rt5Yb9Kc2"} {
		b.Run(name, func(b *testing.B) {
			s, _ := Load(b.Context(), Source{Value: value})
			b.SetBytes(int64(len(text)))
			for buffer := make([]byte, 32<<10); b.Loop(); {
				masked := MaskOf([]*Secret{s}).Reader(bytes.NewReader(text))
				_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, masked, buffer)
			}
		})
	}
}
