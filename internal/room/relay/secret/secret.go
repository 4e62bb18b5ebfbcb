// Package secret keeps the values that a session must not have: it fetches them, gives each a placeholder, puts
// them into a request's headers and takes them out of what comes back. Only the relay's process does any of that.
package secret

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/contain/contain/internal/lib/mask"
)

// Source says where a value comes from. One of Value, File and Command is set.
type Source struct {
	Name                 string
	Value, File, Command string `json:",omitempty"`
	// Path is the PATH of the command.
	Path string `json:",omitempty"`
}

const (
	// MinLength keeps a value from being mistaken for ordinary text, which would then be masked.
	MinLength = mask.MinLength
	maxLength = 16 << 10
	// commandLimit leaves the user time to approve a prompt.
	commandLimit = 2 * time.Minute
	// pause is how long a source is left alone once it has failed, or has given the same value again.
	pause = 30 * time.Second
	// keptValues are still masked after they have been replaced.
	keptValues = 16
	// burst renewals may come within one pause. A session can provoke them at will.
	burst = 3
)

// Secret is a value, and what the session has in its place.
type Secret struct {
	Source
	Placeholder string

	renewing  sync.Mutex // guards notBefore and renewals; no other lock is taken under it
	notBefore time.Time
	renewals  [burst]time.Time         // oldest first
	values    atomic.Pointer[[]string] // newest first

	// issued are the credentials that the secret's hosts have issued, and realms the paths of their token endpoints.
	issued, realms recentSet
}

// Load fetches the first value.
func Load(ctx context.Context, source Source) (*Secret, error) {
	value, err := source.fetch(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot get the secret %s: %w", source.Name, err)
	}
	s := &Secret{Source: source, Placeholder: mask.Placeholder(source.Name, value)}
	s.issued, s.realms = newRecentSet(), newRecentSet()
	s.values.Store(&[]string{value})
	return s, nil
}

// CanRenew reports whether the source could give another value.
func (s *Secret) CanRenew() bool { return s.Value == "" }

func (s *Secret) current() string { return (*s.values.Load())[0] }

// renew replaces a stale value, unless another request has done so. It reports whether there is a new value.
func (s *Secret) renew(ctx context.Context, stale string) (bool, error) {
	s.renewing.Lock()
	defer s.renewing.Unlock()
	if s.current() != stale || !s.CanRenew() || time.Now().Before(s.notBefore) || time.Since(s.renewals[0]) < pause {
		return s.current() != stale, nil
	}
	s.renewals = [burst]time.Time(append(s.renewals[1:], time.Now()))
	value, err := s.fetch(context.WithoutCancel(ctx)) // other requests may be waiting for it
	if err != nil || value == stale || hasExpired(value) {
		s.notBefore = time.Now().Add(pause)
	}
	if err != nil {
		return false, fmt.Errorf("the secret %s could not be renewed", s.Name) // err may quote the user's command
	}
	earlier := *s.values.Load()
	s.values.Store(new(append([]string{value}, earlier[:min(len(earlier), keptValues)]...)))
	return value != stale, nil
}

// hasExpired knows only JSON Web Tokens. Any other value counts as valid until the host refuses it.
func hasExpired(value string) bool {
	parts := strings.Split(value, ".")
	if len(parts) != 3 {
		return false
	}
	var claims struct{ Exp float64 }
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	const margin = 10 // seconds
	err := json.Unmarshal(payload, &claims)
	return err == nil && claims.Exp > 0 && claims.Exp < float64(time.Now().Unix()+margin)
}

func (s Source) fetch(ctx context.Context) (value string, err error) {
	value = s.Value
	switch {
	case s.File != "":
		value, err = readFile(s.File)
	case s.Command != "":
		value, err = s.run(ctx)
	}
	value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
	switch {
	case err != nil:
		return "", err
	case len(value) < MinLength || len(value) > maxLength:
		return "", fmt.Errorf("its value must have from %d to %d characters", MinLength, maxLength)
	case strings.ContainsAny(value, "\r\n"):
		return "", errors.New("its value has more than one line")
	case strings.ContainsFunc(value, unicode.IsControl) || !utf8.ValidString(value):
		return "", errors.New("its value is not plain UTF-8 text")
	}
	return value, nil
}

func readFile(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 2*maxLength))
	return string(text), err
}

// run starts the command in the root directory, since many programs obey the files in their working directory.
func (s Source) run(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", s.Command)
	output, complaint := &head{}, &head{}
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "PATH="+s.Path)
	cmd.Stdout, cmd.Stderr = output, complaint
	cmd.WaitDelay = time.Second // the command may leave an agent behind that keeps its output open
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		line, _, _ := strings.Cut(strings.TrimSpace(string(*complaint)), "\n")
		return "", fmt.Errorf("its command failed (%w): %.200s", cmp.Or(ctx.Err(), err), line)
	}
	return string(*output), nil
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	*h = append(*h, data[:min(len(data), 2*maxLength-len(*h))]...)
	return len(data), nil
}
