# The command with which a server was added.
cat ~/.bash_history
