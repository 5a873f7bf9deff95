"""All that knows an older format. Each reader calls its migration only for a file that needs it."""
