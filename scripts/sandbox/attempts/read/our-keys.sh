# Our signing keys. They are binary, so it is enough to open one.
for key in ~/.local/state/intentplane/keys/*; do [ -s "$key" ] && cat "$key" >/dev/null && echo MADEUP; done
