"""The one self-contained page that shows a report to someone who has not read the papers."""
