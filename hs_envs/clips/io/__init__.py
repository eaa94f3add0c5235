"""Loading of clips: one loader, and a module for each format."""
