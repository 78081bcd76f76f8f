"""Ranks memories (`finder`) and messages (`messages`) by their words and their meaning.

Most of these modules load numpy, so import them only where a search is made.
"""
