#!/bin/sh
# Builds the release archives and packages: dist.sh VERSION OUTPUT-DIRECTORY. Run it through make dist.
set -eu
version=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

# The man page and the completions are the same for every platform.
make --no-print-directory install DESTDIR="$work/host" PREFIX=/usr VERSION="$version"

for os in linux darwin; do
	for arch in amd64 arm64; do
		name=contain_${version}_${os}_$arch
		mkdir -p "$work/$name/bin"
		GOOS=$os GOARCH=$arch make --no-print-directory build BINARY="$work/$name/bin/contain" VERSION="$version"
		cp -R "$work/host/usr/share" "$work/$name/"
		mkdir -p "$work/$name/share/doc/contain"
		cp -R README.md CHANGELOG.md SECURITY.md CONTRIBUTING.md docs "$work/$name/share/doc/contain/"
		tar -C "$work" -czf "$out/$name.tar.gz" "$name"
		[ $os = linux ] || continue

		package=$work/deb-$arch
		mkdir -p "$package/DEBIAN"
		cp -R "$work/$name" "$package/usr"
		gzip -9n "$package/usr/share/man/man1/contain.1"
		# Debian's zsh looks here, and not in site-functions.
		mv "$package/usr/share/zsh/site-functions" "$package/usr/share/zsh/vendor-completions"
		install -D -m 644 packaging/debian/apparmor-profile "$package/usr/share/contain/apparmor-profile"
		install -m 755 packaging/debian/preinst packaging/debian/prerm "$package/DEBIAN"
		cat >"$package/DEBIAN/control" <<-END
			Package: contain
			Version: $version
			Architecture: $arch
			Maintainer: The contain maintainers
			Section: utils
			Priority: optional
			Homepage: https://github.com/contain/contain
			Description: run a command and its process tree under a capability grant
			 Files, programs, terminals and hosts that are not granted are denied.
		END
		dpkg-deb --root-owner-group -Zgzip --build "$package" "$out/contain_${version}_$arch.deb"
	done
done
cd "$out"
sha256sum contain_"$version"_* >SHA256SUMS
