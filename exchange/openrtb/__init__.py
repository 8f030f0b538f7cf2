"""What both sides of an auction agree on: the wire format, money, macros and codes."""
