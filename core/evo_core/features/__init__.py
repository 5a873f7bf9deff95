"""Constructed columns: text scores, statistics by key, and arithmetic."""
