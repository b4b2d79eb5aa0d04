"""What a search gives, in each format but the page."""
