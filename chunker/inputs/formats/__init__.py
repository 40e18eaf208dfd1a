"""One module for each kind of file. Each gives records: dicts of whatever the file holds."""
