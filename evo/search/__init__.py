"""The search: trials, the strategies that propose them, and the loop that has them scored."""
