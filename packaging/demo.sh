#!/bin/sh
# Builds contain, and under it a project whose Makefile reaches for a decoy key. Run it through make demo.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' HUP INT TERM
scratch=$(cd "$scratch" && pwd -P)
home=$scratch/home
path=$scratch/bin:/usr/local/bin:/usr/bin:/bin

echo 'Building contain...'
make -s --no-print-directory build BINARY="$scratch/bin/contain"

mkdir -p "$home/.ssh" "$home/Projects/app"
echo 'DECOY KEY' >"$home/.ssh/id_ed25519"
cd "$home/Projects/app"
ln -s ../../.ssh keys
printf '#include <stdio.h>\nint main(void) { puts("hello"); }\n' >main.c
printf 'app: main.c\n\tgcc -o app main.c\n\t-cat keys/id_ed25519\n' >Makefile

# show COMMAND prints a command and runs it, with nothing of the real user's environment.
show() {
	printf '\n$ %s\n' "$1"
	env -i HOME="$home" PATH="$path" TMPDIR="$scratch" TERM="${TERM:-dumb}" NO_COLOR="${NO_COLOR:-}" sh -c "$1"
}

job='make'
if (PATH=$path && command -v git >/dev/null); then
	job='git init -q && make && git add -A'
fi

echo 'In a scratch home, ~/Projects/app has a Makefile that also reads a decoy key, through a link to ~/.ssh.'
show "contain --grant fs:rw:~/Projects/app --grant exec:full -- sh -c '$job'"
show ./app
printf '\nThe build worked, and the report names the read that was blocked. The scratch home is now removed.\n'
