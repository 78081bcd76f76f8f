"""Reads English statements: text to tokens, tokens to clauses, clauses to claims."""
