"""Starting points, preconditioners and step sizes, found without the user's help."""
