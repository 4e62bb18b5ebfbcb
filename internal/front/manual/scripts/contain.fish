# fish completion for contain
function __contain_complete
    set -l typed (commandline -ct)
    set -l words (commandline -opc)[2..] "$typed"
    set -l reply (command contain completion -- words $words 2>/dev/null)
    switch "$reply[1]"
        case words
            string join \n -- $reply[3..]
        case files
            set -l start (math (string length -- "$reply[2]") + 1)
            for path in (__fish_complete_path (string sub -s $start -- "$typed"))
                echo "$reply[2]$path"
            end
        case program
            complete -C (string join ' ' -- $words[(math $reply[2] + 1)..])
    end
end

complete -c contain -f -a '(__contain_complete)'
