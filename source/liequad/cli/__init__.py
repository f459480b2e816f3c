"""The `liequad` command."""
