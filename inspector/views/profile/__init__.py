"""A profile as tables, figures and a trace."""
