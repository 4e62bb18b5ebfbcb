package secret

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

// authenticationHeaders are the only headers in which a placeholder is swapped. From another header, such as one that a
// host stores with a file, the session could read the value back.
const authenticationHeaders = "Authorization X-Api-Key Api-Key Apikey X-Api-Token X-Goog-Api-Key X-Auth-Token " +
	"X-Auth-Key X-Access-Token Private-Token Job-Token X-Vault-Token Circle-Token Dd-Api-Key Dd-Application-Key " +
	"Ocp-Apim-Subscription-Key X-Jfrog-Art-Api X-Nuget-Apikey X-Figma-Token X-Subscription-Token"

// Swap is the values that went into one request.
type Swap struct {
	used map[*Secret]string
	// encoded masks the Basic credentials, in which a value cannot be seen.
	encoded Mask
}

// Put replaces the placeholders in a request's authentication headers.
func Put(ctx context.Context, header http.Header, secrets []*Secret) *Swap {
	w := &Swap{used: map[*Secret]string{}}
	for name := range strings.FieldsSeq(authenticationHeaders) {
		for i, text := range header[name] {
			header[name][i] = w.replaceInHeader(ctx, text, secrets)
		}
	}
	return w
}

func (w *Swap) replaceInHeader(ctx context.Context, text string, secrets []*Secret) string {
	scheme, encoded, _ := strings.Cut(text, " ")
	login, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err == nil && strings.EqualFold(scheme, "Basic") {
		if swapped := w.replace(ctx, string(login), secrets); swapped != string(login) {
			basic := base64.StdEncoding.EncodeToString([]byte(swapped))
			w.encoded = append(w.encoded, newPair(basic, encoded, w.shapeOfLogin(swapped)))
			return scheme + " " + basic
		}
	}
	return w.replace(ctx, text, secrets) // after Basic, the placeholder may stand for a login that is encoded already
}

func (w *Swap) replace(ctx context.Context, text string, secrets []*Secret) string {
	for _, s := range secrets {
		if !strings.Contains(text, s.Placeholder) {
			continue
		}
		if value := s.current(); s.CanRenew() && hasExpired(value) {
			_, _ = s.renew(ctx, value) // if that fails, the host will say so
		}
		w.used[s] = s.current()
		text = strings.ReplaceAll(text, s.Placeholder, w.used[s])
	}
	return text
}

// shapeOfLogin returns the shape of a login's Basic form. The session chose all that comes before the first value.
func (w *Swap) shapeOfLogin(login string) shape {
	first, start := shape{}, len(login)
	for _, value := range w.used {
		if at := strings.Index(login, value); at >= 0 && at < start {
			first, start = shapeOf(value), at
		}
	}
	inBase64 := func(length int) int { return (start + length) * 8 / 6 } // a letter has six bits
	return shape{public: inBase64(first.public), distinctive: inBase64(first.distinctive), letters: tokenLetters}
}

// IsEmpty reports whether the request had no placeholder where one belongs.
func (w *Swap) IsEmpty() bool { return len(w.used) == 0 }

// Renew fetches anew the values that a host has refused, and reports whether any has changed.
func (w *Swap) Renew(ctx context.Context) (hasChanged bool, err error) {
	for s, value := range w.used {
		isNew, failure := s.renew(ctx, value)
		hasChanged, err = hasChanged || isNew, cmp.Or(err, failure)
	}
	return hasChanged, err
}

// Mask returns the mask for the reply to the request.
func (w *Swap) Mask(all []*Secret) Mask { return append(slices.Clone(w.encoded), MaskOf(all)...) }
