"""What a run leaves behind: its folder, its page, its figures and its table."""
