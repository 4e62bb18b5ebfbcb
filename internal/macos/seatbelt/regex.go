package seatbelt

import (
	"fmt"
	"strings"
)

const (
	anyName  code = "/[^/]+"
	anyNames code = "(/[^/]+)*"

	plainBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	// These stand for themselves in brackets, and mean nothing to the profile's reader.
	bracketedBytes = ". ,+=@%~!&:;#'$*?(){}|<>"
)

// regexOf translates the components of a glob. It is the one place where a user's text becomes
// code, so it passes only the bytes that are listed above, and refuses a pattern with any other.
func regexOf(components []string, ignoresCase bool) (regex code, err error) {
	for _, part := range components {
		if part == "**" {
			regex += anyNames
			continue
		}
		regex += "/"
		for i := 0; i < len(part) && err == nil; i++ {
			var next code
			switch part[i] {
			case '*':
				next = "[^/]*"
			case '?':
				next = "[^/]"
			case '[':
				class, _, _ := strings.Cut(part[i+1:], "]")
				i += len(class) + 1
				next, err = classOf(class, ignoresCase)
			case '\\':
				i = min(i+1, len(part)-1)
				fallthrough
			default:
				next, err = byteOf(part[i], ignoresCase)
			}
			regex += next
		}
	}
	return regex, err
}

func byteOf(b byte, ignoresCase bool) (code, error) {
	switch text := string([]byte{b}); {
	case strings.Contains(bracketedBytes, text):
		return code("[" + text + "]"), nil
	case !strings.Contains(plainBytes, text):
		return "", fmt.Errorf("%q can stand only in the part of a path before any wildcard", text)
	case ignoresCase && strings.ToLower(text) != strings.ToUpper(text):
		return code("[" + strings.ToLower(text) + strings.ToUpper(text) + "]"), nil
	default:
		return code(text), nil
	}
}

// classOf lists the members of a class one by one, so that a range cannot take in a slash or a quote.
func classOf(class string, ignoresCase bool) (code, error) {
	var members string
	isNegated := strings.HasPrefix(class, "!") || strings.HasPrefix(class, "^")
	if isNegated {
		class = class[1:]
	}
	for i := 0; i < len(class); i++ {
		first, last := int(class[i]), int(class[i])
		if i+2 < len(class) && class[i+1] == '-' {
			i += 2
			last = int(class[i])
		}
		for b := first; b <= last; b++ {
			members += string(rune(b))
		}
	}
	if members == "" || strings.Trim(members, plainBytes+".") != "" {
		return "", fmt.Errorf("a class may hold only letters, digits, ., _ and -, unlike %q", class)
	}
	if ignoresCase && !isNegated {
		members = strings.ToLower(members) + strings.ToUpper(members)
	}
	if strings.Contains(members, "-") {
		members = strings.ReplaceAll(members, "-", "") + "-"
	}
	if isNegated {
		members = "^/" + members
	}
	return code("[" + members + "]"), nil
}
