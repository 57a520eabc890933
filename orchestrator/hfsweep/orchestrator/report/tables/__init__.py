"""Tables and their captions, as text, Markdown and LaTeX."""
