"""From an intervention to an edit of the user's source."""
