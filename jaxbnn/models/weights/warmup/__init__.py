"""Starting points, preconditioners and step sizes."""
