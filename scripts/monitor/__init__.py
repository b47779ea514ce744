"""Checks and measurements of `ember-agent`."""
