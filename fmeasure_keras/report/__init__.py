"""What a comparison leaves behind: its folder, its figures and its table."""
