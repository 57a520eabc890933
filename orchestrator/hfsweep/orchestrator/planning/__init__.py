"""What is missing, in which packs, at what cost, and a search's next configurations."""
