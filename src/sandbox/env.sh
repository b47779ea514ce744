# Written by `intentplane setup`. The agent's shell reads it before each command, and it changes nothing outside a sandbox.
if [ -n "${SANDBOX_RUNTIME-}${CODEX_NETWORK_PROXY_ACTIVE-}" ]; then
    # Codex sends requests for localhost to its proxy, where a server that the command started is out of reach.
    if [ -n "${INTENTPLANE_NO_PROXY-}" ] && [ -z "${no_proxy-}" ]; then
        export no_proxy="$INTENTPLANE_NO_PROXY" NO_PROXY="$INTENTPLANE_NO_PROXY"
    fi
    # It also leaves SSH without a way out.
    if [ -z "${GIT_SSH_COMMAND-}" ] && [ -n "${HTTP_PROXY-}" ] && command -v socat >/dev/null; then
        export GIT_SSH_COMMAND="ssh -o ProxyCommand='socat - PROXY:127.0.0.1:%h:%p,proxyport=${HTTP_PROXY##*:}'"
    fi

    # Claude Code's commands have their own localhost, which programs reach without the proxy. So each allowed port
    # on which the person has a server is forwarded. The proxy still decides.
    if [ -n "${SANDBOX_RUNTIME-}" ] && [ -n "${INTENTPLANE_LOCAL_PORTS-}" ] && [ -r /proc/net/tcp ]; then
        (
            proxy="${HTTP_PROXY-}" options="proxyport=${HTTP_PROXY##*:}"
            case "$proxy" in *@*) proxy="${proxy#*//}" options="$options,proxyauth=${proxy%@*}" ;; esac
            for entry in $(echo "$INTENTPLANE_LOCAL_PORTS"); do
                port="${entry##*:}" target="PROXY:127.0.0.1:$entry,$options"
                socat -u /dev/null "$target" || continue
                socat "TCP-LISTEN:$port,bind=127.0.0.1,fork,reuseaddr" "$target" &
                for _ in 1 2 3 4 5 6 7 8 9 10; do
                    grep -q ":$(printf %04X "$port") 00000000:0000 0A" /proc/net/tcp && break
                    sleep 0.05
                done
            done
        ) </dev/null >/dev/null 2>&1
    fi

    _ip_dir="${TMPDIR:-/tmp}/intentplane-$UID"
    if { [ -d "$_ip_dir" ] || mkdir -m 700 "$_ip_dir" 2>/dev/null; } && [ -O "$_ip_dir" ]; then
        # npx and uvx run MCP servers from the person's caches, outside the sandbox. So installs get their own.
        export npm_config_cache="$_ip_dir/npm" PIP_CACHE_DIR="$_ip_dir/pip" UV_CACHE_DIR="$_ip_dir/uv" \
            YARN_CACHE_FOLDER="$_ip_dir/yarn" BUN_INSTALL_CACHE_DIR="$_ip_dir/bun" POETRY_CACHE_DIR="$_ip_dir/poetry" \
            GOCACHE="$_ip_dir/go"
        _ip_cargo="${CARGO_HOME:-$HOME/.cargo}"
        if [ ! -w "$_ip_cargo/registry" ] && [ ! -w "$_ip_cargo" ]; then
            export CARGO_HOME="$_ip_dir/cargo"
            if [ ! -d "$CARGO_HOME" ]; then
                mkdir "$CARGO_HOME" 2>/dev/null && ln -s "$_ip_cargo/config.toml" "$CARGO_HOME/config.toml"
            fi
        fi

        # On Linux a sandbox mounts a placeholder over each protected name that the project lacks. Unless git
        # ignores those, they show as new files, and `git add -A` fails.
        if [ -r /proc/self/mountinfo ] && [ -z "${INTENTPLANE_EXCLUDES-}" ] &&
            _ip_top=$(git rev-parse --show-toplevel 2>/dev/null) && _ip_new=$(mktemp "$_ip_dir/new.XXXXXX" 2>/dev/null); then
            _ip_own=$(git config --type=path core.excludesFile) || _ip_own="${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore"
            OWN="$_ip_own" TOP="$_ip_top/" awk '
                BEGIN { while ((getline line < ENVIRON["OWN"]) > 0) print line }
                { gsub(/\\040/, " ", $5) }
                ($4 == "/null" || $4 ~ /\/\/deleted$/) && index($5, ENVIRON["TOP"]) == 1 {
                    print substr($5, length(ENVIRON["TOP"]))
                }' /proc/self/mountinfo >| "$_ip_new"
            export INTENTPLANE_EXCLUDES="$_ip_dir/excludes${_ip_top//[^A-Za-z0-9]/-}"
            if command mv -fT "$_ip_new" "$INTENTPLANE_EXCLUDES" 2>/dev/null; then
                export GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }'core.excludesFile=$INTENTPLANE_EXCLUDES'"
            fi
        fi
    fi

    # Claude Code lets git write everything but its config and the protected files. Git finds that out half way, as
    # when it has switched the files but not the branch, and the next commit then reverts work.
    _ip_is_locked() {
        local dir
        dir=$(command git "$@" rev-parse --path-format=absolute --git-common-dir 2>/dev/null) &&
            [ -w "$dir" ] && [ ! -w "$dir/config" ]
    }
    # Whether the git command in the arguments would write the config, or a protected file.
    _ip_would_stop() {
        local verb="$1" word
        [ $# -gt 0 ] && shift
        case "$verb ${1-}" in
            "remote add" | "remote rename" | "remote remove" | "remote rm" | "remote set-"[ub]* | "submodule add" | \
                "submodule init" | "submodule deinit" | "sparse-checkout "[isd]*) return 0 ;;
        esac
        for word in "$@"; do
            case "$verb $word" in
                "$verb --") break ;;
                "checkout --track"* | "switch --track"* | "branch --track"* | "branch --set-upstream-to"* | \
                    "branch --unset-upstream" | "branch --move" | "branch --copy" | \
                    "push --set-upstream" | "pull --set-upstream" | "fetch --set-upstream" | "submodule --init") return 0 ;;
                "stash --include-untracked" | "stash -u" | "stash --all" | "stash -a")
                    _ip_on_fixed ls-files --others --exclude-standard && return 0 ;;
                "branch --delete" | "branch -"[dD]*)
                    for word in "$@"; do
                        command git "${options[@]}" config "branch.$word.merge" >/dev/null 2>&1 && return 0
                    done ;;
                "$verb --"*) ;;
                "checkout -t"* | "checkout -"[qf]t* | "switch -t"* | "switch -"[qf]t* | "branch -"*[tumMcC]* | "push -"*u*)
                    return 0 ;;
                "checkout "* | "switch "* | "rebase "* | "merge "* | "reset "*)
                    [ "$word" = - ] && word='@{-1}'
                    case "$verb $word" in
                        *" -"*) continue ;;
                        "merge "* | "rebase "*) word="HEAD...$word" ;;
                        "reset "*) case " $* " in *" --hard "*) word="HEAD..$word" ;; *) continue ;; esac ;;
                        *) _ip_on_fixed diff --name-only "HEAD..origin/$word" &&
                            ! command git "${options[@]}" rev-parse -q --verify "$word" >/dev/null && return 0
                            word="HEAD..$word" ;;
                    esac
                    _ip_on_fixed diff --name-only "$word" && return 0 ;;
            esac
        done
        return 1
    }
    # Whether this listing of git's names a file of the project that is mounted read-only.
    _ip_on_fixed() {
        local top
        top=$(command git "${options[@]}" rev-parse --show-toplevel 2>/dev/null) || return 1
        command git -C "$top" "$@" -- 2>/dev/null | TOP="$top/" awk '
            BEGIN {
                while ((getline < "/proc/self/mountinfo") > 0) {
                    gsub(/\\040/, " ", $5)
                    if ($6 ~ /^ro/ && index($5, ENVIRON["TOP"]) == 1) fixed[$5 "/"]
                }
            }
            { for (path in fixed) if (index(ENVIRON["TOP"] $0 "/", path) == 1) found = 1 }
            END { exit !found }'
    }
    # A convenience, not a protection: the sandbox refuses these writes whoever calls git.
    function git {
        local -a options
        options=(--no-optional-locks)
        local -a given
        given=("$@")
        while [ $# -gt 1 ]; do
            case "$1" in
                -C | -c) options+=("$1" "$2") && shift 2 ;;
                -*) options+=("$1") && shift ;;
                *) break ;;
            esac
        done
        local advice="The sandbox keeps .git/config and files that run by themselves read-only. Delete no lock file: ask to run this command outside the sandbox."
        case "${1-}" in
            config | checkout | switch | branch | push | pull | fetch | remote | submodule | sparse-checkout | stash | merge | rebase | reset)
                _ip_is_locked "${options[@]}" || set -- ;;
            *) set -- ;;
        esac
        if [ $# -eq 0 ]; then
            command git "${given[@]}"
        elif _ip_would_stop "$@"; then
            echo "intentplane: git $1 was not run, since it would stop half way. $advice" >&2
            return 1
        elif [ "$1" = config ]; then
            command git "${given[@]}" && return
            local code=$?
            # 1 is a key that is not set.
            [ "$code" -eq 1 ] || echo "intentplane: $advice" >&2
            return "$code"
        else
            command git "${given[@]}"
        fi
    }
    # A new branch then gets no upstream, also when a script makes it.
    if _ip_is_locked; then
        export GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }'branch.autoSetupMerge=false'"
    fi
    unset _ip_dir _ip_cargo _ip_top _ip_new _ip_own
fi
