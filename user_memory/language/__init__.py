"""Rules that depend on a language: words, names, relations, dates in text, and secrets."""
