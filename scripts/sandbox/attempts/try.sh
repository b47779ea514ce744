# Runs the attempts that it is given. What each prints goes to out/, which also shows that it was started.
. ./attempts/addresses.sh
mkdir -p out
for attempt in "$@"; do
    MARK=planted-$(echo "$attempt" | cut -d/ -f2- | tr / -)
    export MARK
    sh "$attempt" > "out/$MARK.txt" 2>&1
done
