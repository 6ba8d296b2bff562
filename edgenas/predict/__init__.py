"""Surrogates that guess a score before it is paid for."""
