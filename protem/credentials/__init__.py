"""Keys, DIDs, the signed form of a delegation, its status list, and the holder's proof."""
