"""What is known of the work that earlier releases stored."""
