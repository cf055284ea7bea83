"""Providers with wire formats of their own, through Pydantic AI and their SDKs."""
