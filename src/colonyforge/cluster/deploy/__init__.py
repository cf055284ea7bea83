"""Deployment files: the router, and each colony in a container of its own."""
