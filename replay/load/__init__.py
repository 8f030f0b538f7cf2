"""`bidlab load`: its settings, traffic and run folder."""
