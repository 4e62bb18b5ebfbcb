package programs

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// tinyProgram exits at once, with the first byte of its argument plus offset. In five instructions, it would
// finish before any kill that came late.
func tinyProgram(t *testing.T, offset byte) string {
	const base, codeStart = 0x400000, 64 + 56
	machine, code := elf.EM_X86_64, any([]byte{
		0x48, 0x8b, 0x44, 0x24, 16, // mov rax, [rsp+16]
		0x0f, 0xb6, 0x38, // movzx edi, byte [rax]
		0x83, 0xc7, offset, // add edi, offset
		0xb8, 231, 0, 0, 0, // mov eax, exit_group
		0x0f, 0x05, // syscall
	})
	if runtime.GOARCH == "arm64" {
		machine, code = elf.EM_AARCH64, []uint32{
			0xf9400be0,                      // ldr x0, [sp, #16]
			0x39400000,                      // ldrb w0, [x0]
			0x11000000 | uint32(offset)<<10, // add w0, w0, #offset
			0xd2800bc8,                      // mov x8, #exit_group
			0xd4000001,                      // svc #0
		}
	}
	size := uint64(codeStart + binary.Size(code))
	var file strings.Builder
	for _, part := range []any{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC),
			Machine: uint16(machine), Version: 1,
			Entry: base + codeStart, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1,
		},
		elf.Prog64{
			Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: base, Filesz: size,
			Memsz: size, Align: 1 << 16,
		},
		code,
	} {
		require.NoError(t, binary.Write(&file, binary.LittleEndian, part))
	}
	return file.String()
}

// endings counts how the children of race-exec ended, by status or signal.
func endings(r Result) map[string]int {
	counts := map[string]int{}
	for word := range strings.FieldsSeq(r.Value()) {
		ending, count, _ := strings.Cut(word, "=")
		counts[ending], _ = strconv.Atoi(count)
	}
	return counts
}

func TestSwappedExecNeverRuns(t *testing.T) {
	const admitted, forbidden, refused = "65", "66", "126" // 'A', 'B' and a failed exec
	for name, swap := range map[string]struct{ program, argument string }{"path": {"b", "A"}, "argv": {"a", "B"}} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			allowed := f.WriteProgram(f.Root+"/bin/a", tinyProgram(t, 0))
			f.WriteProgram(f.Root+"/bin/b", tinyProgram(t, 1))
			race := func(rounds int, flag string) map[string]int {
				return endings(withPrograms(f, flag).Unaudited().Slow().
					Probe("race-exec", rounds, allowed, f.Root+"/bin/"+swap.program, "A", swap.argument))
			}
			UntilRaced(t, "the forbidden program under exec:full", func() bool {
				return race(max(RaceRounds(500), 100), ExecFull)[forbidden] > 0
			})

			UntilRaced(t, "execs admitted, refused, and swapped after the check", func() bool {
				rounds := RaceRounds(10_000)
				counts := race(rounds, ArgvExact(allowed+" A"))
				t.Log(counts)
				assert.Equal(t, rounds, counts[admitted]+counts[refused]+counts["SIGKILL"], "%v", counts)
				return counts[admitted] > 0 && counts[refused] > 0 && counts["SIGKILL"] > 0
			})
		})
	}
}

func TestExecAfterAFailedOneIsNotRefused(t *testing.T) {
	f := NewFixture(t)
	text := f.WriteProgram(f.Root+"/bin/text", "not a program")
	r := withPrograms(f, Allowlist(text)).Unaudited().Slow().Probe("exec-failing", RaceRounds(5000), text)
	assert.Empty(t, r.Answers(fmt.Sprintf("ok map[ENOEXEC:%d]", RaceRounds(5000))).Stderr)
}

func TestExecFromSeveralThreadsLeavesNoTrace(t *testing.T) {
	f := NewFixture(t)
	tool := installed(f, "tool")
	rounds := RaceRounds(100)
	r := withPrograms(f, Allowlist(tool+",/bin/cat")).Unaudited().Slow().Sh(`
		i=0
		while [ $i -lt $2 ]; do
			"$1" exec-threads 4 /bin/cat /proc/self/status
			i=$((i+1))
		done`, tool, fmt.Sprint(rounds))
	assert.Equal(t, rounds, strings.Count(r.Stdout, "TracerPid:\t0\n"))
	assert.NotContains(t, r.Stderr, "execute")
}

// BenchmarkAllowlistExec reports the median time from fork to wait for /bin/true. The settings take turns, so that
// other load falls on all alike.
func BenchmarkAllowlistExec(b *testing.B) {
	const program = "/bin/true"
	settings := []struct {
		name   string
		prefix []string
		times  []float64
	}{
		{name: "bare"},
		{name: "full", prefix: []string{ContainPath, ExecFull, "--"}},
		{name: "allowlist", prefix: []string{ContainPath, Allowlist(program), "--"}},
	}
	for b.Loop() {
		for i := range settings {
			s := &settings[i]
			argv := slices.Concat(s.prefix, []string{ProbePath, "time-exec", "50", program})
			printed, err := exec.Command(argv[0], argv[1:]...).Output()
			require.NoError(b, err)
			for _, word := range strings.Fields(string(printed))[1:] {
				nanoseconds, err := strconv.ParseFloat(word, 64)
				require.NoError(b, err)
				s.times = append(s.times, nanoseconds/1e6)
			}
		}
	}
	medians := map[string]float64{}
	for _, s := range settings {
		slices.Sort(s.times)
		medians[s.name] = s.times[len(s.times)/2]
		b.ReportMetric(medians[s.name], s.name+"-ms")
	}
	b.ReportMetric(medians["allowlist"]-medians["full"], "added-ms")
	b.ReportMetric(0, "ns/op")
}
