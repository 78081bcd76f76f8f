"""The HTTP server: a route for each verb of the client, MCP, and the page."""
