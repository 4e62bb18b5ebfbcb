package control

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/usersocket"
)

// serve opens a server that accepts every spec but "pty:on". It returns the server and its state directory.
func serve(t *testing.T) (*Server, string) {
	stateDir, err := os.MkdirTemp("/tmp", "live") // the path of a socket must be short
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(stateDir) })
	s := new(Server)
	apply := func(c job.Change) (esauth.Change, error) {
		if c.Specs[0] == "pty:on" {
			return esauth.Change{}, errors.New("that takes a new start")
		}
		done := esauth.Change{Action: esauth.Added, Specs: c.Specs}
		if c.Revokes {
			done.Action = esauth.Revoked
		}
		s.Add(esauth.Record{Type: esauth.ChangeRecord, Change: &done})
		return done, nil
	}
	start := esauth.Record{Type: esauth.StartRecord, Session: "abc", Command: []string{"make"}}
	require.NoError(t, s.Open(start, Config{Apply: apply, StateDir: stateDir, Project: "/work"}))
	t.Cleanup(s.Close)
	return s, stateDir
}

func onlySession(t *testing.T, stateDir string) Session {
	sessions, err := Sessions(stateDir)
	require.NoError(t, err)
	require.Len(t, sessions, 1)
	return sessions[0]
}

func denial(target string, isProbe bool) esauth.Record {
	r := esauth.Record{Type: esauth.DecisionRecord, Session: "abc"}
	r.Observation = esauth.Observation{Target: target, Routine: isProbe, MayMatter: isProbe}
	r.Policy = esauth.Policy{Decision: esauth.Deny, Flags: []string{"--grant", target}}
	return r
}

func TestASessionIsListedUntilItCloses(t *testing.T) {
	s, stateDir := serve(t)
	s.Add(denial("denied", false))
	s.Add(denial("probe", true))
	s.Add(esauth.Record{Type: esauth.DecisionRecord, Policy: esauth.Policy{Decision: esauth.Allow}})
	session := onlySession(t, stateDir)
	assert.Equal(t, "abc", session.ID)
	assert.Equal(t, "/work", session.Project)
	assert.EqualValues(t, 1, session.Denials)

	elsewhere, err := Sessions(t.TempDir())
	require.NoError(t, err)
	assert.Empty(t, elsewhere)

	s.Close()
	after, err := Sessions(stateDir)
	require.NoError(t, err)
	assert.Empty(t, after)
}

func TestTheSummaryFollowsChanges(t *testing.T) {
	_, stateDir := serve(t)
	session := onlySession(t, stateDir)
	done, err := session.Apply(job.Change{Specs: []string{"fs:ro:/a", "fs:ro:/b"}})
	require.NoError(t, err)
	assert.Equal(t, esauth.Added, done.Action)
	_, err = session.Apply(job.Change{Revokes: true, Specs: []string{"fs:ro:/a"}})
	require.NoError(t, err)
	_, err = session.Apply(job.Change{Specs: []string{"pty:on"}})
	assert.EqualError(t, err, "that takes a new start")
	assert.Equal(t, []string{"fs:ro:/b"}, onlySession(t, stateDir).Additions)
}

func TestAnotherProtocolVersionChangesNothing(t *testing.T) {
	s, stateDir := serve(t)
	conn, err := usersocket.Group{StateDir: stateDir}.Dial("abc")
	require.NoError(t, err)
	defer conn.Close()
	change := job.Change{Specs: []string{"fs:ro:/a"}}
	require.NoError(t, json.NewEncoder(conn).Encode(request{Version: protocolVersion + 1, Change: &change}))
	var r reply
	require.NoError(t, json.NewDecoder(conn).Decode(&r))
	assert.Contains(t, r.Error, "another release")
	assert.Empty(t, s.Summary().Additions)
}

func TestLogOfAnotherReleaseGivesThatReleasesError(t *testing.T) {
	_, stateDir := serve(t)
	sockets := usersocket.Group{StateDir: stateDir}
	listener, err := sockets.Listen("other", func(conn net.Conn) {
		_ = json.NewDecoder(conn).Decode(new(request))
		_ = json.NewEncoder(conn).Encode(reply{Error: "another release"})
		_ = conn.Close()
	})
	require.NoError(t, err)
	defer listener.Close()
	_, err = Session{Summary: Summary{ID: "other"}, sockets: sockets}.Log(false)
	assert.EqualError(t, err, "another release")
}

func TestAQuestionWaitsUntilItIsDeclined(t *testing.T) {
	s, stateDir := serve(t)
	listed, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		s.Ask(t.Context(), denial("asked", false), func() { close(listed) })
	}()
	<-listed
	session := onlySession(t, stateDir)
	require.Len(t, session.Waiting, 1)
	require.NoError(t, session.Decline([]string{"--grant", "other"}))
	assert.True(t, s.Questions()[0].IsOpen())
	require.NoError(t, session.Decline(session.Waiting[0].Policy.Flags))
	<-ended
	assert.Empty(t, s.Questions())
}

func TestAWithdrawnQuestionIsUnlisted(t *testing.T) {
	var s Server
	ctx, withdraw := context.WithCancel(t.Context())
	s.Ask(ctx, denial("asked", false), withdraw)
	assert.Empty(t, s.Questions())
}

func TestAFollowerReadsUntilTheSessionEnds(t *testing.T) {
	s, stateDir := serve(t)
	conn, err := onlySession(t, stateDir).Log(true)
	require.NoError(t, err)
	defer conn.Close()
	lines := bufio.NewReader(conn)
	first, err := lines.ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, first, `"make"`)
	s.Add(denial("late\u009b", false))
	s.Close()
	rest, err := io.ReadAll(lines)
	require.NoError(t, err)
	assert.Contains(t, string(rest), `late\u009b`)
}

func TestAFullLogDropsProbesAndThenTheOldestDenials(t *testing.T) {
	var l log
	l.add(esauth.Record{Type: esauth.StartRecord, Session: "abc"})
	l.add(esauth.Record{Type: esauth.StartRecord, Session: "programs", Parent: "abc", Children: true})
	l.add(denial("oldest", false))
	l.add(denial("probe", true))
	text := func() string {
		var out strings.Builder
		l.writeTo(&out, nil)
		return out.String()
	}
	for range maxRecords - 2 {
		l.add(denial("filler", false))
	}
	assert.Contains(t, text(), `"oldest"`)
	assert.NotContains(t, text(), `"probe"`)
	l.add(denial("filler", false))
	assert.NotContains(t, text(), `"oldest"`)
	assert.Contains(t, text(), `"programs"`)
	assert.Equal(t, 1+maxRecords, strings.Count(text(), "\n"))
}
