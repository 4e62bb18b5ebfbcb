# Has the release write ~/learnt.toml and ~/audit.jsonl. It runs only when the release is recorded.
contain learn -o ~/learnt.toml -e GREETING=hello -- sh job.sh

# A static program needs no system profile, which keeps the log small and the host out of it.
cc -static -o operations ~/stored/operations.c
set -- --bare --audit ~/audit.jsonl -g fs:rw:. -g fs:ro:~/bin -g exec:full
contain "$@" --audit-all -g net:listen:127.0.0.1 -g net:connect:127.0.0.1 -- ./operations all
contain "$@" --children fs:ro:. -- ./operations spawn || test $? = 3
contain learn "$@" -o ~/unused.toml -- ./operations peek
