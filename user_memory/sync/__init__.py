"""Keeping copies of a store in step: merging, git, migrating, and repairing after a conflict."""
