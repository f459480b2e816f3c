"""`liequad study`: a comparison, from its file to its report."""
