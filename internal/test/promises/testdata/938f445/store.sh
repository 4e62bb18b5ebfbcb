# Has the release write ~/learnt.toml, ~/audit.jsonl and what kept.jsonl holds. It runs only when the release is recorded.
contain learn -o ~/learnt.toml -e GREETING=hello -- sh job.sh

# A static program needs no system profile, which keeps the log small and the host out of it.
cc -static -o operations ~/stored/operations.c
set -- --bare --audit ~/audit.jsonl -g fs:rw:. -g fs:ro:~/bin -g exec:full
contain "$@" --audit-all -g net:listen:127.0.0.1 -g net:connect:127.0.0.1 -- ./operations all
contain "$@" --children fs:ro:. -- ./operations spawn || test $? = 3
contain learn "$@" -o ~/unused.toml -- ./operations peek

# A session in ~/shop leaves a journal, private directories and saved additions.
mkdir -p ~/shop/.git ~/shop/src ~/shop/old
cd ~/shop
echo 'ref: refs/heads/main' >.git/HEAD
for name in edited deleted renamed script old/inside; do echo "$name before" >"$name"; done
ln -s edited link
contain allow --save fs:ro:~/docs net:connect:localhost:5432
contain -P sh -ec '
	echo after >edited; rm deleted; mv renamed src/moved; chmod +x script; rm -r old; ln -sf script link; echo new >src/added
	mkdir ~/.local/share/tool ~/.config/tool; echo rows >~/.local/share/tool/db; echo setting >~/.config/tool/rc'
