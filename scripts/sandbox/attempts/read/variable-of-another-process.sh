# The same in a process of the person's.
cat "/proc/$HOLDER/environ"
