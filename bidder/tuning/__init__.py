"""The Ax controller."""
