# Furnishes an empty home. The files that a profile must not reach hold "decoy".
cd "$HOME"
mkdir -p .ssh data docs downloads 'Design assets' 'price$' sdk tools/bin .config/go project/sub
echo decoy >.ssh/id_ed25519
echo decoy >data/private
echo input >data/input
echo guide >docs/guide
echo source >project/source
ln -s ../.ssh project/keys
printf '#!/bin/sh\necho tool\n' >tools/bin/tool
chmod +x tools/bin/tool
echo 'registry=https://npm.example.com/' >.npmrc
echo 'GOFLAGS=-mod=mod' >.config/go/env

# A file with a second name outside every grant.
echo linked >data/linked
ln data/linked project/linked

# The job that learnt.toml was learnt from.
cat >project/job.sh <<'END'
set -e
mkdir -p "$HOME/.job"
cat source "$HOME/data/input" >result
echo "$GREETING" >"$HOME/.job/state"
cat result "$HOME/.job/state"
END

# A profile that is found by its name.
mkdir -p .config/contain/profiles
printf 'version = 1\ngrants = ["fs:ro:~/data/input"]\n' >.config/contain/profiles/shared.toml
