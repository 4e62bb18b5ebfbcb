package harness

func Allowlist(entries string) string { return "--grant=exec:allowlist:" + entries }
func ArgvExact(line string) string    { return "--grant=exec:argv-exact:" + line }

func Hide(pattern string) string    { return "--hide=" + pattern }
func Protect(pattern string) string { return "--protect=" + pattern }
func Hold(pattern string) string    { return "--hold=" + pattern }
func Mask(pattern string) string    { return "--mask=" + pattern }

const KernelOnly = "--kernel-only"

const Loopback = "--loopback"

func Private(dir string) string { return "--private=" + dir }
