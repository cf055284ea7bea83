"""Adapter colonies: another company's API, or an MCP tool, as forges made from one YAML file."""

from colonyforge.colonies.adapter.file import load_adapter

__all__ = ["load_adapter"]
