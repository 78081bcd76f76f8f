"""Memories and conversations in and out: import, export and migration."""
