"""Chat models, hosted and embedded, and the small encoders that check and compare text."""
