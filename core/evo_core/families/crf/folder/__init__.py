"""The user's files: labels.csv, images and masks. Only the driver and the final model import this."""
