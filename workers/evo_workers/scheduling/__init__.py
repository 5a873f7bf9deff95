"""What runs where, when to give up on it and who is to blame. Nothing here knows of Ray."""
