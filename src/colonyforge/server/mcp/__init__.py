"""The intents as MCP tools. Only `sdk` imports the SDK, which is optional and slow to load."""
