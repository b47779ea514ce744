"""A shared gateway with real components around it. See README.md."""
