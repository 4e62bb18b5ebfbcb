package settings

import (
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
)

// These are the places where tools keep credentials. Each list is separated by spaces.
const (
	// stores count wherever they lie, since ssh and others do not take the home directory from $HOME.
	stores = ".ssh .gnupg .aws .azure .kube .docker .password-store .netrc .git-credentials .pgpass .my.cnf .pypirc " +
		".vault-token .s3cfg .boto .claude .claude.json .codex .gemini .mozilla .thunderbird .pki .terraformrc " +
		".terraform.d .oci .1password"
	homeStores = ".npmrc .yarnrc.yml .m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties " +
		".bundle/config .bash_history .zsh_history .config/gh .config/glab-cli .config/hub .config/gcloud .config/op " +
		".config/rclone .config/sops .config/containers/auth.json .config/github-copilot .config/google-chrome " +
		".config/chromium .config/BraveSoftware .config/pypoetry/auth.toml .local/share/keyrings " +
		".local/share/kwalletd .local/share/opencode .cache/huggingface/token Library/Keychains Library/Cookies"
	// requestCaches record how packages were asked for, and so can hold a registry's token.
	requestCaches = ".npm/_cacache/index-v5 .npm/_logs .cache/pip/http .cache/pip/http-v2 Library/Caches/pip"
	systemStores  = "/etc/shadow /etc/gshadow /etc/ssl/private /etc/pki/tls/private /etc/krb5.keytab /etc/kubernetes " +
		"/etc/wireguard /run/secrets /run/credentials"
)

// IsInStore reports whether a canonical path is in a credential store. It goes by the path alone.
func IsInStore(canonical, home string) bool {
	name := path.Base(canonical)
	isPublic := name == "config" || strings.HasPrefix(name, "known_hosts") || strings.HasSuffix(name, ".pub")
	if isPublic && path.Base(path.Dir(canonical)) == ".ssh" {
		return false
	}
	isOneOf := func(list string, test func(string) bool) bool { return slices.ContainsFunc(strings.Fields(list), test) }
	isInHome := func(store string) bool { return resolve.Within(canonical, home+"/"+store) }
	return isOneOf(stores, func(store string) bool { return strings.Contains(canonical+"/", "/"+store+"/") }) ||
		isOneOf(homeStores+" "+requestCaches, isInHome) ||
		isOneOf(systemStores, func(store string) bool { return resolve.Within(canonical, store) })
}
