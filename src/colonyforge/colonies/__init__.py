"""Self-governing units: their forges, model, culture, knowledge and limits."""
