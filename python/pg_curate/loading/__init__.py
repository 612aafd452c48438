"""From files into tables: documents and losses."""
