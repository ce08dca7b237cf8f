"""A graph as an MCP server."""

from ariadne_kit.solver import create_server, serve_http, serve_stdio

__all__ = ["create_server", "serve_http", "serve_stdio"]
