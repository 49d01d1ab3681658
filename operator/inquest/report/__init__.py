"""An investigation written up for people: one self-contained HTML page, or Markdown for a post-mortem."""
