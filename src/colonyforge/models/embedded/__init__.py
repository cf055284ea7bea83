"""The embedded engine: finding and converting a model, and running llama.cpp on it."""
