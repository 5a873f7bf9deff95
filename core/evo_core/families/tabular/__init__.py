"""The table pipeline behind the family interface."""
