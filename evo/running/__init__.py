"""Starting, resuming and refitting: what joins a search to a folder."""
