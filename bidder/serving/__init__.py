"""The processes of a seat: a supervisor that talks to the bank and the operator, and workers that bid."""
