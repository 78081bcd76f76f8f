"""Learning: drawing memories from messages.

`backlog` walks through the messages that were not read yet. For each run of them, `extractor`
decides what to keep, `offline` or through a `provider`, and stages it in a `batch`, which commits
as one.
"""
