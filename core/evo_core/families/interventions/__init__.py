"""What will be measured under an experimental condition: models of P(measurements | actions)."""
