# shellcheck shell=bash
# Completes stint's commands, options, config keys and their values. It asks the program's help, so
# it also serves a program of your own: complete -o default -F _stint PROGRAM

_stint_commands() {
    "$1" help | sed -n 's/^  \([a-z]\+\) .*/\1/p'
}

_stint_keys() {
    # shellcheck disable=SC2016
    "$1" help config | sed -n '/^| `[^`]*NAME/d; s/^| `\([^`]*\)`.*/\1=/p'
}

# A key's values are named, or else described by their type.
_stint_values() {
    "$1" help config | awk -F ' [|] ' -v key="| \`$2\`" '$1 == key { print $2 }' |
        sed 's/, /\n/g' | grep -vxE 'integer|number|size|text|path|.* .*'
}

_stint() {
    local program=${1/#\~\//$HOME/} word=$2 command=${COMP_WORDS[1]} words='' help
    local typed=${COMP_LINE:0:COMP_POINT}
    typed=${typed##* }

    if ((COMP_CWORD == 1)); then
        words="$(_stint_commands "$program") help"
    elif [[ $command == help ]]; then
        words="$(_stint_commands "$program") config"
    elif ! help=$("$program" help "$command" 2>/dev/null); then
        return
    elif [[ $typed == *=* ]]; then
        # Bash usually breaks words at '=', and then only the value is replaced.
        words=$(_stint_values "$program" "${typed%%=*}")
        word=${typed#*=}
        [[ $COMP_WORDBREAKS == *=* ]] || words=
    elif [[ $word == -* ]]; then
        words="$(grep -oE -- '--[a-z][a-z-]+' <<<"$help" | sort -u) --help"
    elif [[ $help == *key=value* && $word && $3 != -* ]] && ((COMP_CWORD > 2)); then
        words=$(_stint_keys "$program")
    fi

    # With no word to offer, bash completes the names of files.
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
    [[ ${COMPREPLY[0]:-} != *= ]] || compopt -o nospace
}

complete -o default -F _stint stint
