"""What each job makes, what it needs, and where its files go. Never imports torch."""
