package grant

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/contain/contain/internal/lib/option"
)

const (
	anyHost        = "*"
	maxHostBytes   = 253
	maxLabelBytes  = 63
	maxSchemeBytes = 63
)

// Endpoint is the pattern of a net facet.
type Endpoint struct {
	// Scheme is in lower case, or "" for any.
	Scheme string
	// Host is "*" for any, a lower-case name without a trailing dot, or an IP address as [netip.Addr.String] writes it.
	// An IPv4-mapped address is held as IPv4.
	Host string
	// Port is 0 for any.
	Port uint16
}

// String returns the pattern as [scheme://]host[:port].
func (e Endpoint) String() string {
	pattern := e.Host
	if strings.Contains(pattern, ":") {
		pattern = "[" + pattern + "]"
	}
	if e.Scheme != "" {
		pattern = e.Scheme + "://" + pattern
	}
	if e.Port != 0 {
		pattern += ":" + strconv.Itoa(int(e.Port))
	}
	return pattern
}

func (e Endpoint) covers(other Endpoint) bool {
	overlap, ok := e.meet(other)
	return ok && overlap == other
}

// meet returns the pattern that matches just what both match, if anything does.
func (e Endpoint) meet(other Endpoint) (Endpoint, bool) {
	scheme, schemeOK := meetPart(e.Scheme, other.Scheme, "")
	host, hostOK := meetPart(e.Host, other.Host, anyHost)
	port, portOK := meetPart(e.Port, other.Port, 0)
	return Endpoint{scheme, host, port}, schemeOK && hostOK && portOK
}

func meetPart[T comparable](a, b, wildcard T) (T, bool) {
	if a == wildcard {
		return b, true
	}
	return a, b == wildcard || a == b
}

// widenings returns every pattern that covers e, each before those it covers.
func (e Endpoint) widenings() [8]Endpoint {
	return [...]Endpoint{
		{"", anyHost, 0},
		{e.Scheme, anyHost, 0}, {"", e.Host, 0}, {"", anyHost, e.Port},
		{e.Scheme, e.Host, 0}, {e.Scheme, anyHost, e.Port}, {"", e.Host, e.Port},
		e,
	}
}

func parseEndpoint(pattern string) (Endpoint, error) {
	var e Endpoint
	if scheme, rest, ok := strings.Cut(pattern, "://"); ok {
		if !isScheme(scheme) {
			const format = `%s is not a scheme; write up to %d letters, digits, "+", "-" and ".", a letter first`
			return Endpoint{}, fmt.Errorf(format, quote(scheme), maxSchemeBytes)
		}
		e.Scheme, pattern = strings.ToLower(scheme), rest
	}
	if strings.Contains(pattern, "/") {
		const fix = "write [scheme://]host[:port], with no path or address range"
		return Endpoint{}, errors.New(`the host contains "/"; ` + fix)
	}

	host := pattern
	if colon := strings.LastIndex(pattern, ":"); colon > strings.LastIndex(pattern, "]") {
		host = pattern[:colon]
	}
	var err error
	if e.Host, err = parseHost(host); err != nil {
		return Endpoint{}, err
	}
	if digits, ok := strings.CutPrefix(pattern[len(host):], ":"); ok {
		port, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || port == 0 {
			const fix = "write a number from 1 to 65535, or leave it out for any"
			return Endpoint{}, fmt.Errorf("%s is not a port; %s", quote(digits), fix)
		}
		e.Port = uint16(port)
	}
	return e, nil
}

func parseHost(host string) (string, error) {
	switch {
	case host == anyHost:
		return host, nil
	case host == "":
		return "", errors.New(`the host is missing; write a name, an address, or "*" for any`)
	case strings.HasPrefix(host, "["):
		return parseIPv6(host)
	case strings.Contains(host, ":"):
		return "", errors.New(`the host contains ":"; put an IPv6 address in brackets, as in [::1]:8080`)
	case strings.Contains(host, anyHost):
		return "", option.Errorf(`"*" must be the whole host; name each host, write "*" alone for any, `+
			`or admit a whole domain with %s`, option.Name{Flag: "--domain (in Go, Cmd.Domains)", Field: "Domains"})
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.String(), nil
	}
	return parseHostName(host)
}

func parseIPv6(bracketed string) (string, error) {
	literal, closed := strings.CutSuffix(bracketed[1:], "]")
	addr, err := netip.ParseAddr(literal)
	if !closed || err != nil || !addr.Is6() {
		return "", errors.New("the host is not an IPv6 address in brackets; write it as in [::1] or [::1]:8080")
	}
	if addr.Zone() != "" {
		return "", errors.New(`the address has a zone; remove the "%" and what follows it`)
	}
	return addr.Unmap().String(), nil
}

// parseHostName admits only what stays one name in a hosts file, and what no resolver reads as an address.
func parseHostName(host string) (string, error) {
	for _, r := range host {
		if r > unicode.MaxASCII {
			return "", errors.New("the host is not ASCII; write its punycode (xn--) form")
		}
		if !isAlphanumeric(r) && !strings.ContainsRune("-_.", r) {
			return "", fmt.Errorf(`the host contains %q; write only letters, digits, "-", "_" and "."`, r)
		}
	}
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	if len(name) > maxHostBytes {
		return "", fmt.Errorf("the host is %d bytes long; the limit is %d", len(name), maxHostBytes)
	}
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" {
			return "", errors.New("the host has an empty label; remove the extra dot")
		}
		if len(label) > maxLabelBytes {
			return "", fmt.Errorf("a label of the host is %d bytes long; the limit is %d", len(label), maxLabelBytes)
		}
	}
	if isNumber(labels[len(labels)-1]) {
		return "", errors.New("the host is numeric but not a plain IPv4 address; " +
			"write one as in 127.0.0.1, or a port as in *:8080")
	}
	return name, nil
}

// isNumber reports whether inet_aton reads a lower-case label as a number. To
// it 127.1, 0x7f.0.0.1 and 2130706433 are all 127.0.0.1.
func isNumber(label string) bool {
	if digits, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

func isScheme(text string) bool {
	foreign := func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("+-.", r) }
	return text != "" && len(text) <= maxSchemeBytes &&
		!strings.ContainsFunc(text, foreign) && unicode.IsLetter(rune(text[0]))
}

func isAlphanumeric(r rune) bool {
	return r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}
