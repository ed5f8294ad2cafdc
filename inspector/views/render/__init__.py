"""What all views share, and the renderers for a terminal and for Markdown."""
