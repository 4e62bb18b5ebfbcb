// Package manual writes the man page and the shells' completions from the table of --help, so that all three agree.
package manual

import (
	"fmt"
	"strings"
)

// Command is a subcommand. The first of a list is the default.
type Command struct {
	Name, Usage, Summary string
	Flags                []Flag
	Examples             []string
	// Words are the choices for the first operand. They are nil if the operand is a file.
	Words []string
	// RunsCommand says that another command line follows its flags.
	RunsCommand bool
}

type Flag struct {
	Long, Short string
	Value       string // its placeholder, or "" if it takes none
	Help        string
}

type Facet struct{ Form, Help string }

// Facets lists the forms that contain enforces.
var Facets = []Facet{
	{"fs:ro:PATH", "read a directory tree or a file"},
	{"fs:rw:PATH", "change it too, or connect to a Unix socket"},
	{"exec:full", "start any readable program"},
	{"exec:allowlist:NAME,...", "start these programs"},
	{"exec:argv-exact:LINE", "start this command line"},
	{"pty:on", "have a terminal"},
	{"net:connect:HOST[:PORT]", "reach a host, or * for any"},
	{"net:listen:HOST[:PORT]", "accept connections on an address"},
}

// roff keeps text from being read as requests or escapes.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "~", `\(ti`).Replace(text)
}

// Man returns the page contain(1).
func Man(commands []Command, version string) string {
	var page strings.Builder
	item := func(term, text string) { fmt.Fprintf(&page, ".TP\n\\fB%s\\fR\n%s\n", roff(term), roff(text)) }
	fmt.Fprintf(&page, ".TH CONTAIN 1 \"\" \"contain %s\" \"User Commands\"\n", version)
	page.WriteString(".SH NAME\ncontain \\- run a command and its whole process tree under a capability grant\n")
	page.WriteString(".SH SYNOPSIS\n.nf\n")
	for _, c := range commands {
		fmt.Fprintf(&page, "\\fBcontain\\fR %s\n", roff(c.Usage))
	}
	page.WriteString(`.fi
.SH DESCRIPTION
A grant is a set of facets.
What it does not name is denied: files, programs, terminals and hosts.
A command can only narrow the grant for its children.
When it ends, contain lists what was blocked and the flag that would allow it.
.PP
Every run also gets the system profile, a private temporary directory and read access to COMMAND;
\fB\-\-dry\-run\fR shows them.
.SH FACETS
`)
	for _, f := range Facets {
		item(f.Form, f.Help)
	}
	page.WriteString(".SH COMMANDS\n")
	for _, c := range commands {
		fmt.Fprintf(&page, ".SS %s\n%s\n", c.Name, roff(c.Summary))
		for _, f := range c.Flags {
			item(strings.TrimSpace(strings.Join(f.spellings(), ", ")+" "+f.Value), f.Help)
		}
		page.WriteString(".PP\n.nf\n")
		for _, example := range c.Examples {
			page.WriteString(roff(example) + "\n")
		}
		page.WriteString(".fi\n")
	}
	page.WriteString(".SH EXIT STATUS\nThat of the command, or:\n")
	item("123", "The command succeeded under --fail-on-blocked, and something was blocked.")
	item("124", "The timeout passed.")
	item("125", "contain failed, or was used wrongly. Nothing ran.")
	item("126", "The command cannot start.")
	item("127", "The command was not found.")
	item("128+n", "Signal n killed the command.")
	page.WriteString(".SH ENVIRONMENT\n")
	item("CONTAIN_GRANT", "Set for the command: its effective specs, as a JSON array.")
	item("NO_COLOR", "If set, contain prints no colour.")
	item("TMPDIR", "Where the private temporary directory is made.")
	return page.String()
}

func (f Flag) spellings() []string {
	if f.Short == "" {
		return []string{"--" + f.Long}
	}
	return []string{"-" + f.Short, "--" + f.Long}
}
