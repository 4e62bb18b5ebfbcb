package plan

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/linux/landlock"
)

// inView names a column. It is no mode.
const inView Mode = "view"

// byABI describes one part of a row, with the versions of Landlock if it differs among them.
func byABI(t *testing.T, mode Mode, row int, part func(Row) string) string {
	at := func(abi landlock.ABI) string {
		if mode == inView {
			return part(mountedPlan(t, abi).Rows[row])
		}
		return part(planFor(t, abi, mode).Rows[row])
	}
	var spans []string
	first := landlock.Refer
	for abi := first; abi < newestABI; abi++ {
		if at(abi) == at(abi+1) {
			continue
		}
		versions := fmt.Sprintf("%d to %d", first, abi)
		if first == abi {
			versions = fmt.Sprint(abi)
		}
		spans, first = append(spans, "ABI "+versions+": "+at(abi)), abi+1
	}
	if spans == nil {
		return at(first)
	}
	return strings.Join(append(spans, fmt.Sprintf("from ABI %d: %s", first, at(first))), "<br>")
}

func TestGuaranteeTablesAreThePlanners(t *testing.T) {
	holders := "| Operation | default | `--fast` in the view | `--fast` with none | `--kernel-only` | `learn` |\n" +
		"|---|---|---|---|---|---|\n"
	limits := "| Operation | Mode | Limit |\n|---|---|---|\n"
	for i, row := range planFor(t, newestABI, Default).Rows {
		holders += fmt.Sprintf("| `%s` |", row.Operation)
		var texts []string
		modesOf := map[string][]string{}
		for _, mode := range slices.Insert(slices.Clone(modes), 1, inView) {
			holders += " " + byABI(t, mode, i, func(r Row) string { return string(r.Holder) }) + " |"
			text := strings.ReplaceAll(byABI(t, mode, i, func(r Row) string { return r.Limit }), "*", `\*`)
			if modesOf[text] = append(modesOf[text], string(mode)); text != "" && !slices.Contains(texts, text) {
				texts = append(texts, text)
			}
		}
		holders += "\n"
		for _, text := range texts {
			limits += fmt.Sprintf("| `%s` | %s | %s |\n", row.Operation, strings.Join(modesOf[text], ", "), text)
		}
	}
	page, err := os.ReadFile("../../../docs/guarantees.md")
	require.NoError(t, err)
	for _, table := range []string{holders, limits} {
		if !strings.Contains(string(page), "\n\n"+table+"\n") {
			t.Errorf("docs/guarantees.md should have this table:\n%s", table)
		}
	}
}
