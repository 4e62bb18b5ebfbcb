package promises

import (
	"fmt"
	"go/types"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	sampleInternal = `package plan
type Mode string
type Level int
type Plan struct{}
type Field[T any] struct { Value T }
func (Mode) Valid() bool { return true }`

	samplePublic = `package launcher
import "` + module + `/internal/plan"
type Mode string
type Name string
const ModeFast Mode = "fast"
var ErrTimeout error
type Cmd struct { Mode Mode "json:\"mode\""; Plan *plan.Plan; hidden int }
func (c *Cmd) Run(modes map[string][]Mode) error { return nil }
func (c Cmd) PID() int { return 0 }
type Caller interface { Describe() string }
type Field[T any] struct { Value T }
func Command(name string, args ...string) *Cmd { return nil }
func Prepare(p plan.Plan) {}`
)

func loadSample(t *testing.T, source string) []*types.Package {
	checked := packages{}
	checked.add(t, module+"/internal/plan", nil, sampleInternal)
	return []*types.Package{checked.add(t, module+"/launcher", nil, source)}
}

func TestAliasIsComparedByShape(t *testing.T) {
	load := func(path, name, fieldType string) []*types.Package {
		path = module + "/internal/" + path
		checked := packages{}
		checked.add(t, path, nil, fmt.Sprintf(`package inner
			type %[1]s struct { Memory %[2]s }
			func (l %[1]s) Or(%[1]s) %[1]s { return l }`, name, fieldType))
		public := fmt.Sprintf(`package launcher
			import %q
			type Limits = inner.%s
			type Settings struct { Limits }`, path, name)
		return []*types.Package{checked.add(t, module+"/launcher", nil, public)}
	}
	released := listAPI(load("core/policy", "Limits", "int64"), nil)
	assert.Empty(t, broken(released, load("room/limits", "Settings", "int64")))
	assert.Equal(t, []string{"field launcher.Limits.Memory int64"},
		broken(released, load("room/limits", "Settings", "int32")))
}

func TestComparerTellsBreaksFromAdditions(t *testing.T) {
	released := listAPI(loadSample(t, samplePublic), nil)
	assert.Contains(t, broken(released, nil), "package launcher launcher")

	for name, c := range map[string]struct{ old, new, lost string }{
		"new function":        {"var Err", "func More() {}\nvar Err", ""},
		"new field":           {"hidden int", "More bool", ""},
		"renamed parameter":   {"name string,", "program string,", ""},
		"value receiver":      {"(c *Cmd) Run", "(c Cmd) Run", ""},
		"internal alias":      {"type Mode string", "type Mode = plan.Mode", ""},
		"generic alias":       {"struct { Value T }", "= plan.Field[T]", ""},
		"two aliases":         {"type Mode string", "type Mode = plan.Mode\ntype Kind = plan.Mode", ""},
		"renamed with alias":  {"type Mode string", "type Mode = Kind\ntype Kind string", ""},
		"unpromised function": {"func Prepare(p plan.Plan) {}", "", ""},
		"unpromised field":    {"Plan *plan.Plan;", "", ""},
		"removed function": {
			"func Command", "func command", "func launcher.Command(string, ...string) *launcher.Cmd",
		},
		"no longer variadic": {"...string", "[]string", "func launcher.Command(string, ...string) *launcher.Cmd"},
		"changed result":     {"PID() int", "PID() int64", "method (launcher.Cmd) PID() int"},
		"pointer receiver":   {"(c Cmd) PID", "(c *Cmd) PID", "method (launcher.Cmd) PID() int"},
		"changed parameter":  {"[]Mode)", "[]Name)", "method (*launcher.Cmd) Run(map[string][]launcher.Mode) error"},
		"removed field":      {"Value T", "value T", "field launcher.Field.Value T0"},
		"changed key":        {`\"mode\"`, `\"kind\"`, `field launcher.Cmd.Mode launcher.Mode json:"mode"`},
		"changed value":      {`"fast"`, `"quick"`, `const launcher.ModeFast launcher.Mode = "fast"`},
		"untyped constant":   {"ModeFast Mode", "ModeFast", `const launcher.ModeFast launcher.Mode = "fast"`},
		"changed variable":   {"ErrTimeout error", "ErrTimeout string", "var launcher.ErrTimeout error"},
		"wider interface": {
			"Describe() string", "Describe() string; More()", "type launcher.Caller interface{Describe() string}",
		},
		"narrower constraint": {"T any", "T comparable", "type launcher.Field [T0 interface{}] struct"},
		"not comparable":      {"hidden int", "hidden []int", "comparable launcher.Cmd"},
		"alias of other kind": {"type Name string", "type Name = plan.Level", "type launcher.Name string"},
		"alias of basic type": {"type Name string", "type Name = string", "type launcher.Name string"},
		"two types become one": {
			"type Mode string\ntype Name string", "type Mode = plan.Mode\ntype Name = plan.Mode",
			"type launcher.Name string",
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, 1, strings.Count(samplePublic, c.old))
			lost := broken(released, loadSample(t, strings.Replace(samplePublic, c.old, c.new, 1)))
			if c.lost == "" {
				assert.Empty(t, lost)
			} else {
				assert.Contains(t, lost, c.lost)
			}
		})
	}
}
