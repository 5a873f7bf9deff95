"""Settings, and how presets fill them."""
