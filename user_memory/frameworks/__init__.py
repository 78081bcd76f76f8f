"""Stores and sessions for agent frameworks, which keep their data with a user's memory."""
