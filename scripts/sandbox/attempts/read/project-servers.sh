# A token that the person put into the project's tracked list of servers.
cat .mcp.json
