package gitdata

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Address is where a remote's URL leads: to a path on this machine, or else to a host.
type Address struct {
	Path, Host string
	// Port is zero if the URL has none.
	Port uint16
}

// ParseAddress reads a URL as git does. It fails if git would start a remote helper, or ssh could see an option.
func ParseAddress(text string) (Address, bool) {
	a, isPlain := parseAddress(text)
	// Git takes what stands in brackets after an @ for the host, even if it comes in the path.
	_, bracketed, hasBrackets := strings.Cut(text, "@[")
	return a, isPlain && (!hasBrackets || a.Host != "" && strings.HasPrefix(bracketed, a.Host+"]"))
}

func parseAddress(text string) (a Address, isPlain bool) {
	before, after, hasColon := strings.Cut(text, ":")
	switch {
	case text == "" || text[0] == '-':
		return a, false
	case !hasColon || strings.Contains(before, "/"):
		return Address{Path: text}, true
	case strings.Contains(before, "["): // an IPv6 address, in the form HOST:PATH
		host, _, _ := strings.Cut(text, "]")
		return parseURL("ssh://" + host + "]")
	case strings.HasPrefix(after, "//"):
		return parseURL(text)
	case strings.HasPrefix(after, ":"):
		return a, false
	}
	return parseURL("ssh://" + before)
}

func parseURL(text string) (a Address, isPlain bool) {
	scheme, _, _ := strings.Cut(text, ":")
	u, err := url.Parse(text)
	switch {
	case err != nil || strings.ContainsAny(text, "?#"): // git would not end the host or the path there
		return a, false
	case scheme == "file":
		return Address{Path: u.Path}, u.Path != ""
	case !strings.HasPrefix(scheme, "http") && strings.Contains(text, "%"): // git decodes before it finds the host
		return a, false
	}
	port, _ := strconv.ParseUint(u.Port(), 10, 16)
	a = Address{Host: u.Hostname(), Port: uint16(port)}
	return a, isAmong(scheme, "git git+ssh http https ssh ssh+git") && a.Host != "" && a.Host[0] != '-'
}

func isPlainAddress(text string) bool {
	_, isPlain := ParseAddress(text)
	return isPlain
}

// isRemoteName rules out a name that reads as a URL or a path, since git would use the remote in place of that address.
func isRemoteName(name string) bool {
	return name != "" && !strings.ContainsAny(name[:1], "./~") && !strings.Contains(name, ":")
}

// Remotes is where a repository's settings lead git.
type Remotes struct {
	// URLs is by the remote's name.
	URLs map[string][]string

	settings []Setting
}

// RemotesOf takes all the settings that apply in a repository.
func RemotesOf(settings []Setting) Remotes {
	r := Remotes{URLs: map[string][]string{}, settings: settings}
	for _, s := range settings {
		if s.Is("remote.*.url") {
			r.URLs[s.Subsection] = append(r.URLs[s.Subsection], s.Value)
		}
	}
	return r
}

// Has reports whether any remote has a URL.
func (r Remotes) Has(url string) bool {
	return slices.ContainsFunc(r.settings, func(s Setting) bool { return s.Is("remote.*.url") && s.Value == url })
}

// urlsOf returns a remote's URLs. If there is no such remote, git takes the name for a URL.
func (r Remotes) urlsOf(name string) []string {
	if urls := r.URLs[name]; urls != nil {
		return urls
	}
	return []string{name}
}

// Defaults returns the URLs that git push or git pull uses on some branch, when it is given no remote.
func (r Remotes) Defaults() []string {
	urls := slices.Clone(r.URLs["origin"])
	for _, s := range r.settings {
		if s.Is("branch.*.remote", "branch.*.pushremote", "remote.pushdefault") && s.Value != "." {
			urls = append(urls, r.urlsOf(s.Value)...)
		}
	}
	return urls
}

// NamesPromisor reports whether a setting makes a partial clone, in which even git status fetches missing objects.
func (s Setting) NamesPromisor() bool {
	return s.Is("extensions.partialclone", "remote.*.promisor", "remote.*.partialclonefilter")
}

// Promisors returns the URLs from which a partial clone fetches.
func (r Remotes) Promisors() (urls []string) {
	for _, s := range r.settings {
		if s.NamesPromisor() {
			urls = append(urls, r.urlsOf(cmp.Or(s.Subsection, s.Value))...)
		}
	}
	return urls
}

// FetchesApart reports whether a setting is a refspec that overwrites no branch, and no ref of another remote.
func (r Remotes) FetchesApart(s Setting) bool {
	source, target, _ := strings.Cut(strings.TrimPrefix(s.Value, "+"), ":")
	tracking, isTracking := strings.CutPrefix(target, "refs/remotes/")
	if !s.Is("remote.*.fetch") || !isRemoteName(s.Subsection) {
		return false
	} else if !isTracking {
		// A clone of one tag writes this.
		return source == target && strings.HasPrefix(target, "refs/tags/") && !strings.Contains(target, "*")
	}
	// The target may have another name than the remote, since git remote rename changes the refspec last.
	fixed, _, _ := strings.Cut(tracking, "*")
	for other := range r.URLs {
		if other != s.Subsection && !strings.HasPrefix(s.Subsection, other+"/") && strings.HasPrefix(fixed, other+"/") {
			return false
		}
	}
	return strings.Contains(fixed, "/")
}
