package report

// Closest returns the choice that a word is most likely a mistyping of, or "".
func Closest(word string, choices []string) string {
	best, limit := "", min(3, 1+len(word)/3)
	for _, choice := range choices {
		if len(word) > len(choice)+limit {
			continue
		}
		if d := distance(word, choice); d <= limit {
			best, limit = choice, d-1
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps between two words.
func distance(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			if i == 0 || j == 0 {
				cost[i][j] = i + j
				continue
			}
			change := cost[i-1][j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			cost[i][j] = min(change, cost[i-1][j]+1, cost[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				cost[i][j] = min(cost[i][j], cost[i-2][j-2]+1)
			}
		}
	}
	return cost[len(a)][len(b)]
}
