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
    unset _ip_dir _ip_cargo _ip_top _ip_new _ip_own
fi
