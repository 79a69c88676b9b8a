"""Sends seeded random input to the real window, and checks for exceptions, hangs and lost labels."""
