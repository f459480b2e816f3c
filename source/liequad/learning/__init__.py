"""What the learning libraries need from liequad."""
