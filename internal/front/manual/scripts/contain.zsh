#compdef contain

_contain() {
	local -a reply
	reply=("${(@f)$(command contain completion -- words "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
	case $reply[1] in
	words)
		compadd -S '' -- ${(M)reply[3,-1]:#*:}
		compadd -- ${reply[3,-1]:#*:}
		;;
	files)
		[[ -n $reply[2] ]] && compset -P $reply[2]
		_files
		;;
	program)
		shift $((reply[2] + 1)) words
		((CURRENT -= reply[2] + 1))
		_normal
		;;
	esac
}

if [[ $funcstack[1] == _contain ]]; then
	_contain "$@"
else
	compdef _contain contain
fi
