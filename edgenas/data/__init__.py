"""Labelled images: finding, decoding and splitting them."""
