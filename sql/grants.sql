-- An update leaves this as the user has set it.
GRANT SELECT ON curate.selections TO PUBLIC;

