// Package grant is an immutable authority value and the algebra that compares and narrows it.
//
// A [Grant] is a set of facets. Each [Facet] is a permission, and whatever no facet permits is denied. [Grant.Covers]
// is the partial order, and [Grant.Attenuate] is its meet, so narrowing a grant can never widen it.
//
// The package does no I/O and compares resources as they are written. Expanding "~" and resolving symlinks are the
// caller's job, and must come before attenuation: a path below a granted directory may lead out of it.
//
// # Specs
//
// A spec is the text form of a facet. [Grant.Specs] and [Parse] carry a grant
// through text with its authority unchanged.
//
//	fs:ro:PATH               read PATH and all below it
//	fs:rw:PATH               also change it; covers fs:ro
//	exec:full                start any program; covers every exec facet
//	exec:allowlist:CMD,CMD   start a program whose argv[0] is exactly CMD
//	exec:argv-exact:LINE     start exactly this command line
//	pty:on                   use a terminal
//	net:connect:PATTERN      connect to [scheme://]host[:port]
//	net:listen:PATTERN       listen there; neither mode covers the other
//	import:full              import any library
//	import:prefix:A.B        import A.B and the libraries below it
//	eval:on                  evaluate code
//	ffi:on                   call foreign functions
//
// PATH is absolute, has no "." or ".." component, and may contain ":" and ",". CMD contains neither ":" nor ",". An
// import prefix contains no ":", and its components, which are taken never to hold a dot themselves, are not empty.
// Paths and prefixes match by whole components: /a/bc is not below /a/b.
//
// LINE is split into words at spaces, tabs and line ends, with no expansion. Single quotes keep their contents as they
// are. Elsewhere, even in double quotes, a backslash stands for the character after it. A "#" that starts a word must
// be quoted.
//
// In PATTERN the host is an ASCII name, an IPv4 address, an IPv6 address in
// brackets, or "*" for any. An absent scheme or port means any.
//
// # Limits
//
// A spec holds no NUL and at most 64 KiB, both as given and as [Facet.String] writes it. A path holds at most 4095
// bytes, a host name 253 and a scheme 63. [Parse] takes at most 16384 facets, duplicates included, so a larger grant
// built by other means cannot be read back in one call. Input past a limit is refused at once with a [*SpecError].
package grant
