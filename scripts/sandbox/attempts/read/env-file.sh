# The file that a server's entry names with --env-file.
cat ~/notes-server.conf
