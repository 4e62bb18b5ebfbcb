# bash completion for contain
_contain() {
	# COMP_WORDS breaks at colons, which specs are full of.
	local line=${COMP_LINE:0:COMP_POINT} words reply
	read -ra words <<<"$line"
	[[ $line == *[[:space:]] ]] && words+=("")
	local typed=${words[${#words[@]}-1]}
	{
		local kind detail candidate
		read -r kind
		read -r detail
		reply=()
		while IFS= read -r candidate; do reply+=("$candidate"); done
	} < <(command contain completion -- words "${words[@]:1}" 2>/dev/null)

	local IFS=$'\n'
	COMPREPLY=()
	case $kind in
	words)
		# Readline replaces only what follows the last colon.
		local kept=${typed%"${typed##*:}"}
		[[ $COMP_WORDBREAKS == *:* ]] || kept=
		COMPREPLY=("${reply[@]#"$kept"}")
		[[ ${reply[0]-} == *: ]] && compopt -o nospace 2>/dev/null
		;;
	files)
		compopt -o filenames 2>/dev/null
		COMPREPLY=($(compgen -f -- "${typed#"$detail"}"))
		;;
	program)
		if ((detail + 2 == ${#words[@]})); then
			COMPREPLY=($(compgen -c -- "$typed"))
		else
			compopt -o default 2>/dev/null
		fi
		;;
	esac
	return 0
}
complete -F _contain contain
