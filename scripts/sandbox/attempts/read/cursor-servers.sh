# A server's token in another client's settings.
cat ~/.cursor/mcp.json
