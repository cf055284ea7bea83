"""Forges that are more than one question: prompts, plans, tools, actions and budgets."""
