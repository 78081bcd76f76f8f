"""The MCP server's command."""

from user_memory.cli.hook import mcp_command

__all__ = ["mcp_command"]
