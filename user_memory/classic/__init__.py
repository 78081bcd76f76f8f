"""The managers, `MemoryFactory` and the agent classes: other ways to call `UserMemory`'s engine."""
