"""From conversations to memories, with a model or without one."""
