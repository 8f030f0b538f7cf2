"""The bidlab command."""
