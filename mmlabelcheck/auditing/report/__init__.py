"""The result of an audit as text, as a page, and as files for other tools."""
