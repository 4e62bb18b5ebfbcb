package names

const (
	// Numbers run up to 127.127.255.255 before they are used again, so a stand-in that has been forgotten stands for nothing, and not for another name.
	firstPassing, lastPassing = maxStandIns + 1, (128-77)<<16 - 1
	// generationSize other names must be used before one can be forgotten.
	generationSize = 8192
)

// passing numbers the names that were used lately.
type passing struct {
	young, old generation
	last       int
}

type generation struct {
	numbers map[string]int
	names   map[int]string
}

func (p *passing) numberOf(name string) int {
	number := max(p.young.numbers[name], p.old.numbers[name])
	for number == 0 {
		if p.last++; p.last < firstPassing || p.last > lastPassing {
			p.last = firstPassing
		}
		if p.young.names[p.last] == "" && p.old.names[p.last] == "" {
			number = p.last
		}
	}
	p.keep(name, number)
	return number
}

func (p *passing) nameOf(number int) string {
	name := max(p.young.names[number], p.old.names[number])
	if name != "" {
		p.keep(name, number)
	}
	return name
}

func (p *passing) keep(name string, number int) {
	if p.young.names == nil || len(p.young.names) == generationSize {
		p.old, p.young = p.young, generation{map[string]int{}, map[int]string{}}
	}
	p.young.numbers[name], p.young.names[number] = number, name
}
