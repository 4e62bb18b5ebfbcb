package logs

import (
	"encoding/json"
	"os"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
)

func TestWritersThatShareALogLeaveWholeLines(t *testing.T) {
	const writers, each, torn = 4, 100, `{"v":1,"ty`
	name := t.TempDir() + "/log"
	require.NoError(t, os.WriteFile(name, []byte(torn), 0o600))
	record := esauth.Record{Type: esauth.DecisionRecord, Session: "s"}
	record.Observation.Target = strings.Repeat("\n\x1b\x7f\u009b", 300)

	var wg sync.WaitGroup
	for range writers {
		log, err := NewWriter(name)
		require.NoError(t, err)
		wg.Go(func() {
			for range each {
				log.Put(record)
			}
			assert.NoError(t, log.Close())
		})
	}
	wg.Wait()

	text, err := os.ReadFile(name)
	require.NoError(t, err)
	lines := strings.FieldsFunc(string(text), unicode.IsControl)
	require.Len(t, lines, 1+writers*each)
	assert.Equal(t, torn, lines[0])
	for _, line := range lines[1:] {
		var got esauth.Record
		require.NoError(t, json.Unmarshal([]byte(line), &got))
		require.Equal(t, record.Observation, got.Observation)
	}
}

func TestLogSaysHowManyRecordsItLostAndWhy(t *testing.T) {
	log, err := NewWriter(t.TempDir() + "/log")
	require.NoError(t, err)
	require.NoError(t, log.file.Close())
	log.Put(esauth.Record{Type: esauth.DecisionRecord, Session: "s"})
	log.Put(esauth.Record{Type: esauth.EndRecord, Session: "s", Counts: new(esauth.Counts)})
	err = log.Close()
	require.ErrorIs(t, err, os.ErrClosed)
	assert.ErrorContains(t, err, "2 records were lost")
}
