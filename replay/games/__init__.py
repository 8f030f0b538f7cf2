"""The learning games: the second-price arena, and bandits that choose among creatives."""
