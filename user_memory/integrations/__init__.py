"""Doors for agents: MemoryFactory and the MCP server."""
