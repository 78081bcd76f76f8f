"""Reads times that are written in words, for questions and for arguments that take a time."""
