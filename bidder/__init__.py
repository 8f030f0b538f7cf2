"""The buying side. It knows only what requests and notices tell it."""
