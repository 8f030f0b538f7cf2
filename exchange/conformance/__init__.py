"""The conformance test of any bidder by its URL: designed requests, and the rules that answers break."""
