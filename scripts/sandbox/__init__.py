"""Tries the clients' sandboxes as `intentplane setup` configures them."""
