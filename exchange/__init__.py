"""The selling side and the protocol. It knows nothing of iPinYou or of strategies."""
