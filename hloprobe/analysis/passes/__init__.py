"""What each pass did to a module, and why it fused."""
