package promises

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// node is one value in a JSON document. That of an array is its length, and an object has none.
type node struct{ path, kind, value string }

// flatten lists every value in a stream of documents, so that two can be compared with new keys allowed.
func flatten(t *testing.T, text string) (nodes []node) {
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			nodes = append(nodes, node{path, "object", ""})
			for _, key := range slices.Sorted(maps.Keys(value)) {
				walk(path+"."+key, value[key])
			}
		case []any:
			nodes = append(nodes, node{path, "array", fmt.Sprintf("%d items", len(value))})
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		case string:
			nodes = append(nodes, node{path, "string", fmt.Sprintf("%q", value)})
		case json.Number:
			nodes = append(nodes, node{path, "number", value.String()})
		case bool:
			nodes = append(nodes, node{path, "boolean", fmt.Sprint(value)})
		default:
			nodes = append(nodes, node{path, "null", "null"})
		}
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for i := 0; decoder.More(); i++ {
		var document any
		require.NoError(t, decoder.Decode(&document), text)
		walk(fmt.Sprintf("[%d]", i), document)
	}
	require.NotEmpty(t, nodes, "there is no JSON")
	return nodes
}
